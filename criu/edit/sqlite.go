package edit

import (
	"encoding/binary"
	"maps"
	"slices"
	"strings"

	"github.com/checkpoint-restore/go-criu/v8/crit/images/regfile"
	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/criu"
	"github.com/rekindle-dev/rekindle/criu/image"
)

// SQLite keeps the device and inode of each open database. It refuses to write once the path leads
// to another, and a second connection finds the first one's locks by them.

const (
	sqliteHeader = "SQLite format 3\x00"
	// sqliteLeastPage divides the size of every database.
	sqliteLeastPage = 512

	// Offsets in a unixFile, which have been the same since SQLite 3.8.
	unixFileVFS        = 8
	unixFileInodeInfo  = 16 // which begins with the device and the inode
	unixFileDescriptor = 24
	// vfsName is an offset in a sqlite3_vfs.
	vfsName = 24

	// maxKnownVFSes bounds a cache, and not the search.
	maxKnownVFSes = 1 << 16
)

// A database is a held file that may be SQLite's. One that is new, or encrypted, has no header.
type database struct {
	path      string
	hasHeader bool
	// inode is the source's, if that is known.
	inode *image.Inode
}

func findDatabases(held []*regfile.RegFileEntry, locate image.Locator) []database {
	writable := map[string]bool{} // by the path of each candidate
	for _, file := range held {
		if openedAsDatabase(file) {
			writable[file.GetName()] = writable[file.GetName()] || file.GetFlags()&unix.O_ACCMODE == unix.O_RDWR
		}
	}
	var databases []database
	for _, path := range slices.Sorted(maps.Keys(writable)) {
		if found, ok := readDatabase(path, locate); ok && (found.hasHeader || writable[path]) {
			databases = append(databases, found)
		}
	}
	return databases
}

func openedAsDatabase(file *regfile.RegFileEntry) bool {
	if strings.HasPrefix(file.GetName(), "/proc/") || strings.HasPrefix(file.GetName(), "/sys/") {
		return false // a read may block there, or consume what it returns
	}
	flags := file.GetFlags()
	readable := flags&unix.O_ACCMODE != unix.O_WRONLY && flags&unix.O_PATH == 0
	return readable && flags&unix.O_APPEND == 0 && file.GetSize()%sqliteLeastPage == 0
}

func readDatabase(path string, locate image.Locator) (database, bool) {
	f, err := locate.Open(path)
	if err != nil {
		return database{}, false
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return database{}, false
	}
	header := make([]byte, len(sqliteHeader))
	if info.Size() > 0 {
		_, _ = f.ReadAt(header, 0) // what cannot be read is no header
	}
	return database{path: path, hasHeader: string(header) == sqliteHeader, inode: new(image.InodeOf(info))}, true
}

// findConnections finds where p's SQLite keeps the inodes of the databases. A unixFile proves itself by
// the descriptor, by the name of its VFS, and by the inode. A database that p holds otherwise is a [Refusal].
func findConnections(p *image.Process, held descriptors, databases []database) ([]inodeUse, error) {
	byPath := map[string]database{}
	for _, db := range databases {
		byPath[db.path] = db
	}
	byNumber := map[uint32]database{}
	for number, file := range held {
		if db, ok := byPath[file.GetName()]; ok {
			byNumber[number] = db
		}
	}
	if len(byNumber) == 0 {
		return nil, nil
	}
	var uses []inodeUse
	seen, proven, disagrees := map[inodeUse]bool{}, map[string]bool{}, map[string]bool{}
	err := eachUnixFile(p, byNumber, func(addr uint64, db database) {
		info := p.Word(addr + unixFileInodeInfo)
		use := inodeUse{PID: p.PID, Addr: info, Path: db.path}
		switch {
		case info == 0: // it takes no POSIX locks, and keeps no inode
			proven[db.path] = true
		case !inPrivateMemory(p, info), db.inode != nil && *db.inode != image.Inode{Dev: p.Word(info), Ino: p.Word(info + image.WordSize)}:
			disagrees[db.path] = true
		case !seen[use] && len(uses) <= maxOpenInodeUses:
			seen[use] = true
			proven[db.path] = true
			uses = append(uses, use)
		}
	})
	if err != nil {
		return nil, err
	}
	if len(uses) > maxOpenInodeUses {
		return nil, refuseManyInodeUses(p)
	}
	for _, number := range slices.Sorted(maps.Keys(byNumber)) {
		if db := byNumber[number]; !proven[db.path] && (db.hasHeader || disagrees[db.path]) {
			return nil, refuseDatabase(db.path)
		}
	}
	return uses, nil
}

func eachUnixFile(p *image.Process, byNumber map[uint32]database, visit func(addr uint64, db database)) error {
	const vfsToDescriptor = unixFileDescriptor - unixFileVFS
	highest := slices.Max(slices.Collect(maps.Keys(byNumber)))
	isVFS := map[uint64]bool{}
	return p.Scan(func(start uint64, block []byte) {
		for at := 0; at < len(block); at += image.WordSize {
			number := binary.NativeEndian.Uint32(block[at:])
			if number == 0 || number > highest { // SQLite never uses descriptor 0
				continue
			}
			db, ok := byNumber[number]
			if !ok {
				continue
			}
			var vfs uint64
			if at >= vfsToDescriptor {
				vfs = binary.NativeEndian.Uint64(block[at-vfsToDescriptor:])
			} else {
				vfs = p.Word(start + uint64(at) - vfsToDescriptor)
			}
			if area, ok := p.AreaAt(vfs); !ok || area.Path == "" { // it is static data
				continue
			}
			if _, known := isVFS[vfs]; !known {
				if len(isVFS) == maxKnownVFSes {
					clear(isVFS)
				}
				isVFS[vfs] = isUnixVFS(p, vfs)
			}
			if isVFS[vfs] {
				visit(start+uint64(at)-unixFileDescriptor, db)
			}
		}
	})
}

// isUnixVFS knows "unix", and its variants such as "unix-excl".
func isUnixVFS(p *image.Process, addr uint64) bool {
	if version := p.Uint32(addr); version < 1 || version > 3 {
		return false
	}
	name := p.CString(p.Word(addr+vfsName), len("unix-namedsem")+1)
	return name == "unix" || strings.HasPrefix(name, "unix-")
}

func refuseDatabase(path string) error {
	return criu.Refuse("the SQLite database %q is open, but not in a SQLite that Rekindle can tell of the file's new inode, "+
		"so a clone could not write to it; close it in preCheckpoint", path)
}
