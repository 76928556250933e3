package image

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// A Locator turns a path in a container into a directory of the node and a path that must not lead out of it.
type Locator func(path string) (dir, within string, err error)

// InRoot is the Locator of a container whose root, with its mounts, the node sees at that path.
func InRoot(root string) Locator {
	return func(path string) (string, string, error) { return root, path, nil }
}

// Open opens a regular file for reading.
func (locate Locator) Open(path string) (*os.File, error) {
	dir, within, err := locate(path)
	if err != nil {
		return nil, err
	}
	f := OpenRegular(dir, within)
	if f == nil {
		return nil, fmt.Errorf("%q is not a regular file that can be read", path)
	}
	return f, nil
}

// OpenRegular returns nil for anything else. The container runs again, and may have put a device there.
func OpenRegular(root, name string) *os.File {
	dir, err := os.OpenRoot(root)
	if err != nil {
		return nil
	}
	defer dir.Close()
	handle, err := dir.OpenFile(filepath.Join(".", name), unix.O_PATH, 0)
	if err != nil {
		return nil
	}
	defer handle.Close()
	if info, err := handle.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	// A lease on the file would block the open.
	f, _ := os.OpenFile("/proc/self/fd/"+strconv.Itoa(int(handle.Fd())), os.O_RDONLY|unix.O_NONBLOCK, 0)
	return f
}

// Inode identifies a file on this machine.
type Inode struct{ Dev, Ino uint64 }

// InodeOf identifies the file that info describes.
func InodeOf(info fs.FileInfo) Inode {
	stat := info.Sys().(*syscall.Stat_t)
	return Inode{stat.Dev, stat.Ino}
}
