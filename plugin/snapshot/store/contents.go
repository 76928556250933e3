package store

import (
	"errors"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/rekindle-dev/rekindle/internal/disk"
)

// contents lists a snapshot's files, to tell damage. It does not stand against someone who is root on the node.
type contents []content

type content struct {
	Name   string `json:"name"`
	Size   int64  `json:"size"`
	CRC32C uint32 `json:"crc32c"`
}

// sealedAt is the modification time of every sealed file, so that any later write shows.
var sealedAt = time.Unix(1_000_000_000, 0)

// alwaysRead is the size up to which a file is read before each restore. Reading the larger ones
// would make a restore's time grow with its memory.
const alwaysRead = 1 << 20

// seal makes the files read-only, and lists them with their checksums. Those in known, by inode, are sealed already.
func seal(dir Dir, known map[uint64]content) (contents, error) {
	var names, large []string
	var linked contents
	err := fs.WalkDir(os.DirFS(string(dir)), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		if same, ok := known[inodeOf(info)]; ok && looksUntouched(info) {
			linked = append(linked, content{Name: name, Size: same.Size, CRC32C: same.CRC32C})
			return nil
		}
		names = append(names, name)
		if info.Size() > alwaysRead {
			large = append(large, dir.file(name))
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	// The disk writes the large files while the CPU sums them.
	flushed := make(chan error, 1)
	go func() { flushed <- disk.Sync(large...) }()
	sealed := make(contents, len(names))
	for i, name := range names {
		sealed[i], err = sealFile(dir, name)
		if err != nil {
			break
		}
	}
	return append(sealed, linked...), errors.Join(err, <-flushed)
}

func inodeOf(info fs.FileInfo) uint64 { return info.Sys().(*syscall.Stat_t).Ino }

// largeFiles returns by inode those that it can tell of.
func (s Snapshot) largeFiles() map[uint64]content {
	if s.Dir == "" {
		return nil
	}
	listed, _ := s.listed() // then the files are summed again
	known := map[uint64]content{}
	for _, c := range listed {
		if c.Size <= alwaysRead {
			continue
		}
		if info, err := os.Lstat(s.Dir.file(c.Name)); err == nil {
			known[inodeOf(info)] = c
		}
	}
	return known
}

func sealFile(dir Dir, name string) (content, error) {
	if err := os.Chmod(dir.file(name), 0o400); err != nil {
		return content{}, err
	}
	if err := os.Chtimes(dir.file(name), time.Time{}, sealedAt); err != nil {
		return content{}, err
	}
	f, err := os.Open(dir.file(name))
	if err != nil {
		return content{}, err
	}
	defer f.Close()
	sum := crc32.New(castagnoli())
	size, err := io.Copy(sum, f)
	return content{Name: name, Size: size, CRC32C: sum.Sum32()}, err
}

func (cs contents) size() (total int64) {
	for _, c := range cs {
		total += c.Size
	}
	return total
}

// paths returns those of the files, and then of their directories.
func (cs contents) paths(top Dir) []string {
	var files, dirs []string
	for _, c := range cs {
		files = append(files, top.file(c.Name))
		dirs = append(dirs, filepath.Dir(top.file(c.Name)))
	}
	return append(files, slices.Compact(dirs)...)
}

// Verify checks that no file has gone or been written to. Only thorough also finds a large file
// that the disk itself has corrupted.
func (s Snapshot) Verify(thorough bool) error {
	_, err := s.verified(thorough)
	return err
}

func (s Snapshot) verified(thorough bool) (contents, error) {
	listed, err := s.listed()
	if err != nil {
		return nil, err
	}
	for _, c := range listed {
		if err := s.verifyFile(c, thorough); err != nil {
			return nil, err
		}
	}
	return listed, nil
}

func (s Snapshot) listed() (contents, error) {
	if s.Unreadable != nil {
		return nil, *s.Unreadable
	}
	listed, err := disk.Read[contents](s.Dir.file(contentsFile))
	if err != nil {
		return nil, s.readError(contentsFile, err)
	}
	if len(listed) == 0 {
		return nil, s.damaged(contentsFile, "is empty")
	}
	return listed, nil
}

// looksUntouched reports whether a restore takes the file on trust.
func looksUntouched(info fs.FileInfo) bool {
	return info.Size() > alwaysRead && info.ModTime().Equal(sealedAt)
}

func (s Snapshot) verifyFile(want content, thorough bool) error {
	info, err := os.Lstat(s.Dir.file(want.Name))
	switch {
	case err != nil:
		return s.readError(want.Name, err)
	case !filepath.IsLocal(want.Name) || !info.Mode().IsRegular():
		return s.damaged(want.Name, "is missing")
	case !thorough && info.Size() == want.Size && looksUntouched(info):
		return nil
	}
	_, err = s.sum(want, false, func(int) error { return nil })
	return err
}
