package edit

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/criu/image"
	"github.com/rekindle-dev/rekindle/criu/image/imagetest"
)

func holding(paths ...string) namedFiles {
	held := namedFiles{}
	for i, path := range paths {
		held[uint32(3+i)] = imagetest.File(uint32(i), path).GetReg()
	}
	return held
}

func expectUses(t *testing.T, name string, uses []inodeUse, want ...uint64) {
	t.Helper()
	var got []uint64
	for _, use := range uses {
		got = append(got, use.Addr)
	}
	if !slices.Equal(got, want) {
		t.Errorf("%s: found %#x, want %#x", name, got, want)
	}
}

func TestFindConnections(t *testing.T) {
	source := &image.Inode{Dev: 70, Ino: 2}
	for _, c := range []struct {
		name, vfs      string
		db             database
		found, refused bool
	}{
		{"SQLite's", "unix", database{hasHeader: true, inode: source}, true, false},
		{"a variant's, still empty", "unix-excl", database{inode: source}, true, false},
		{"of an inode that is not known", "unix", database{hasHeader: true}, true, false},
		{"of another inode", "unix", database{inode: &image.Inode{Dev: 70, Ino: 3}}, false, true},
		{"another program's", "other", database{hasHeader: true, inode: source}, false, true},
		{"no database", "other", database{inode: source}, false, false},
	} {
		m := newCraftedMemory()
		vfs := m.in(inData).words(3, 0, 0, m.text(c.vfs))
		info := m.in(inHeap).words(source.Dev, source.Ino)
		m.words(0, vfs, info, 3)
		m.free[inHeap] = craftedRange(inHeap).Start + image.ScanBlock - unixFileDescriptor
		m.words(0, vfs, info, 3) // a second connection, across two blocks
		c.db.path = "/a.db"
		uses, err := inodeUses(m.process(t), holding("/a.db"), Frozen{databases: map[string]database{"/a.db": c.db}})
		if c.refused {
			expectRefusal(t, c.name, err, `"/a.db"`)
			continue
		}
		imagetest.Must(t, err)
		if c.found {
			expectUses(t, c.name, uses, info)
		} else {
			expectUses(t, c.name, uses)
		}
	}
}

func TestFindStatuses(t *testing.T) {
	const device, inode, mode = 70, 2, unix.S_IFREG | 0o644
	statuses := map[string]status{
		"/log":         {image.Inode{Dev: device, Ino: inode}, mode},
		"/not-its-own": {image.Inode{Dev: device, Ino: inode + 1}, mode},
	}
	m := newCraftedMemory()
	amd64, arm64 := m.words(device, inode, 1, mode), m.words(device, inode, 1<<32|mode, 0)
	m.words(device, inode, 3, 4)
	m.words(device, inode+1, 1, mode)
	m.free[inHeap] = craftedRange(inHeap).Start + image.ScanBlock - image.WordSize
	split := m.words(device, inode, 1, mode)
	uses, err := inodeUses(m.process(t), holding("/log"), Frozen{statuses: statuses})
	imagetest.Must(t, err)
	expectUses(t, "statuses", uses, amd64, arm64, split)

	m.in(inStack)
	for range maxOpenInodeUses {
		m.words(device, inode, mode)
	}
	_, err = inodeUses(m.process(t), holding("/log"), Frozen{statuses: statuses})
	expectRefusal(t, "too many", err, "more than 16384 places")
}

func TestFindLibraries(t *testing.T) {
	root := t.TempDir()
	info, err := os.Stat(imagetest.PutFile(t, root, craftedProgram, ""))
	imagetest.Must(t, err)
	own := image.InodeOf(info)
	finder := newInodeFinder(image.InRoot(root))
	defer finder.close()
	devices := map[string]uint64{craftedProgram: own.Dev}

	m := newCraftedMemory()
	library := []uint64{own.Dev, own.Ino}
	addrs := m.loadLibraries([]uint64{0, 0, own.Dev, 9}, library, library, []uint64{own.Dev, 0})
	expectUses(t, "by inode", findLoadedLibraries(m.process(t), finder), addrs[1], addrs[2])
	expectUses(t, "by device", findLibrariesByDevice(m.process(t), devices), addrs[1], addrs[2])

	m = newCraftedMemory()
	m.loadLibraries([]uint64{own.Dev, 8, own.Dev, 9}, []uint64{own.Dev, 8, own.Dev, 9})
	expectUses(t, "by device, at two offsets", findLibrariesByDevice(m.process(t), devices))
}

func TestInodeFinderStaysInTheRoot(t *testing.T) {
	root, outside := t.TempDir(), imagetest.PutFile(t, t.TempDir(), "file", "")
	imagetest.Must(t, os.Symlink(filepath.Dir(outside), filepath.Join(root, "link")))
	imagetest.Must(t, unix.Mkfifo(filepath.Join(root, "fifo"), 0o600))
	finder := newInodeFinder(image.InRoot(root))
	defer finder.close()
	for _, path := range []string{"/link/file", "/link", "/fifo/file", "../" + filepath.Base(filepath.Dir(outside)) + "/file"} {
		if inode, err := finder.find(path); err == nil {
			t.Errorf("%s has the inode %v", path, inode)
		}
	}
}

func TestJVMLocks(t *testing.T) {
	jvm := &image.Process{Areas: []image.Area{{Path: "/jdk/lib/server/libjvm.so"}}}
	for _, c := range []struct {
		name    string
		p       *image.Process
		held    []string // the first is locked
		refusal string
	}{
		{"Lucene's", jvm, []string{"/index/write.lock"}, `"/index/write.lock"`},
		{"Derby's", jvm, []string{"/db/dbex.lck", "/db/db.lck"}, `"/db/dbex.lck"`},
		{"a log's", jvm, []string{"/log.lck", "/log"}, ""},
		{"SQLite's", jvm, []string{"/a.db"}, ""},
		{"SQLite's in WAL mode", jvm, []string{"/a.db-shm", "/a.db"}, ""},
		{"on a deleted file", jvm, nil, ""},
		{"no JVM's", &image.Process{}, []string{"/index/write.lock"}, ""},
	} {
		expectRefusal(t, c.name, checkJVMLocks(c.p, holding(c.held...), []uint32{3}, []inodeUse{{Path: "/a.db"}}), c.refusal)
	}
}
