package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/internal/disk"
)

// remove removes a directory that CRIU may have worked in. A restore mounts tmpfs there. A CRIU that
// was killed also leaves the node's cgroups, and a plain removal would go on to remove each empty one.
func (d Dir) remove() error {
	top, err := os.Lstat(string(d))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	if top.IsDir() {
		names, err := disk.Names(string(d))
		for _, name := range names {
			err = errors.Join(err, detach(d.file(name), top))
		}
		if err != nil {
			return err
		}
	}
	return os.RemoveAll(string(d))
}

// detach unmounts path, with all below it, if it is a mount in parent.
func detach(path string, parent fs.FileInfo) error {
	info, err := os.Lstat(path)
	if err != nil || !info.IsDir() || info.Sys().(*syscall.Stat_t).Dev == parent.Sys().(*syscall.Stat_t).Dev {
		return nil
	}
	// The runtime and the daemon may both be at it.
	err = unix.Unmount(path, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW)
	if err != nil && !errors.Is(err, unix.EINVAL) && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("unmount %s, which a restore left: %w", path, err)
	}
	return nil
}
