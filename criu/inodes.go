package criu

import (
	"encoding/binary"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
)

// An inodeUse is where a process keeps a file's st_dev and st_ino, in two words. A clone's
// root is another overlay and its files are laid in anew, so both are different there.
type inodeUse struct {
	PID  uint32 `json:"pid"`
	Addr uint64 `json:"addr"`
	Path string `json:"path"`
}

func (i Inode) bytes() []byte {
	return binary.NativeEndian.AppendUint64(binary.NativeEndian.AppendUint64(nil, i.Dev), i.Ino)
}

// renewInodes writes the inodes that the files have at the destination.
func renewInodes(all *editors, uses []inodeUse, to Destination) error {
	finder := newInodeFinder(to.Locate)
	defer finder.close()
	for _, use := range uses {
		name := use.Path
		if renewed, ok := to.Renewed[name]; ok {
			name = renewed
		}
		inode, err := finder.find(name)
		if err != nil {
			return fmt.Errorf("find the inode of %q, which process %d holds: %w", name, use.PID, err)
		}
		if err := all.apply([]Patch{{use.PID, use.Addr, inode.bytes()}}); err != nil {
			return err
		}
	}
	return nil
}

// maxOpenDirs bounds the descriptors of an inodeFinder.
const maxOpenDirs = 64

// An inodeFinder keeps directories open, because most libraries lie in a few deep ones.
type inodeFinder struct {
	locate Locator
	dirs   map[location]*os.Root
	inodes map[string]Inode
}

type location struct{ root, within string }

func newInodeFinder(locate Locator) *inodeFinder {
	return &inodeFinder{locate: locate, dirs: map[location]*os.Root{}, inodes: map[string]Inode{}}
}

func (f *inodeFinder) find(name string) (Inode, error) {
	if inode, ok := f.inodes[name]; ok {
		return inode, nil
	}
	root, within, err := f.locate(name)
	if err != nil {
		return Inode{}, err
	}
	within = path.Join(".", within)
	dir, err := f.open(location{root, path.Dir(within)})
	if err != nil {
		return Inode{}, err
	}
	info, err := dir.Stat(path.Base(within))
	if err != nil {
		return Inode{}, err
	}
	f.inodes[name] = InodeOf(info)
	return InodeOf(info), nil
}

func (f *inodeFinder) open(at location) (*os.Root, error) {
	if dir := f.dirs[at]; dir != nil {
		return dir, nil
	}
	if len(f.dirs) == maxOpenDirs {
		f.close()
	}
	root, err := os.OpenRoot(at.root)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	// By way of a path inside it, so that a FIFO in a directory's place is not opened.
	dir, err := root.OpenRoot(at.within + "/.")
	if err != nil {
		return nil, err
	}
	f.dirs[at] = dir
	return dir, nil
}

func (f *inodeFinder) close() {
	for _, dir := range f.dirs {
		dir.Close()
	}
	clear(f.dirs)
}

// findLuceneLock finds a lock file of Lucene, Solr or Elasticsearch. Before each write they compare its
// time of birth, which no call can set, with one that they keep in the Java heap.
func findLuceneLock(p *Process, held descriptors) (string, bool) {
	if !slices.ContainsFunc(p.Areas, func(a Area) bool { return path.Base(a.Path) == "libjvm.so" }) {
		return "", false
	}
	for _, number := range slices.Sorted(maps.Keys(held)) {
		name := held[number].GetName()
		if base := path.Base(name); base == "write.lock" || base == "node.lock" {
			return name, true
		}
	}
	return "", false
}

func refuseLuceneLock(name string) error {
	return refuse("a JVM holds %q, a lock of Lucene's, which stops writing once it finds that file made anew, as it is in a clone; "+
		"close the index in preCheckpoint", name)
}
