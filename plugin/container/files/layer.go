package files

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/hooks/thread"
)

// Layer is the writable layer of a container's overlayfs root.
type Layer struct {
	rootfs, upperDir, workDir string
	lowerDirs                 []string
	flags                     uintptr
	options                   []string
	top                       unix.Stat_t
	since                     Stamps
}

var mountFlags = map[string]uintptr{
	"nosuid": unix.MS_NOSUID, "nodev": unix.MS_NODEV, "noexec": unix.MS_NOEXEC,
	"noatime": unix.MS_NOATIME, "nodiratime": unix.MS_NODIRATIME,
}

// OpenLayer finds the layer behind the root that is mounted at rootfs.
func OpenLayer(rootfs string) (Layer, error) {
	resolved, err := filepath.EvalSymlinks(rootfs)
	if err != nil {
		return Layer{}, err
	}
	mounts, err := mountinfo.GetMounts(mountinfo.SingleEntryFilter(resolved))
	if err != nil {
		return Layer{}, err
	}
	l := Layer{rootfs: rootfs}
	if len(mounts) == 1 && mounts[0].FSType == "overlay" {
		l.readOptions(mounts[0])
	}
	if !filepath.IsAbs(l.upperDir) || !filepath.IsAbs(l.workDir) {
		return l, errors.New("the container's root is not a writable overlay; use containerd's overlayfs snapshotter")
	}
	if err := unix.Stat(l.upperDir, &l.top); err != nil {
		return l, &os.PathError{Op: "stat", Path: l.upperDir, Err: err}
	}
	// Reset must not take down a root that it cannot put back.
	for _, dir := range l.lowerDirs {
		if !filepath.IsAbs(dir) {
			dir = filepath.Join(l.snapshotsDir(), dir)
		}
		if _, err := os.Stat(dir); err != nil {
			return l, fmt.Errorf("the container's root could not be mounted again after a failed restore, "+
				"as in a pod with hostUsers: false: %w", err)
		}
	}
	return l, nil
}

// Tree is the layer's own files.
func (l Layer) Tree() Tree { return Tree{Source: l.upperDir} }

// snapshotsDir is what containerd names the layers relative to, for an image with many.
func (l Layer) snapshotsDir() string { return filepath.Dir(filepath.Dir(l.upperDir)) }

func (l *Layer) readOptions(mount *mountinfo.Info) {
	for option := range strings.SplitSeq(mount.Options, ",") {
		l.flags |= mountFlags[option]
	}
	for option := range strings.SplitSeq(mount.VFSOptions, ",") {
		option = strings.ReplaceAll(option, `\040`, " ")
		key, value, _ := strings.Cut(option, "=")
		switch key {
		case "rw", "seclabel":
			continue // shown by the kernel, and not overlayfs' to parse
		case "lowerdir", "lowerdir+":
			l.lowerDirs = append(l.lowerDirs, strings.FieldsFunc(value, func(r rune) bool { return r == ':' })...)
		case "upperdir":
			l.upperDir = value
		case "workdir":
			l.workDir = value
		}
		l.options = append(l.options, option)
	}
}

// DiskUsage estimates the bytes that Save would write.
func (l Layer) DiskUsage() int64 { return DiskUsage(l.upperDir) }

// Changed reports whether a resolved, relative path is not as in the image.
func (l Layer) Changed(name string) bool {
	_, err := os.Lstat(filepath.Join(l.upperDir, name))
	return err == nil
}

// Pristine reports whether the root is still exactly the image.
func (l Layer) Pristine() (bool, error) {
	entries, err := os.ReadDir(l.upperDir)
	return len(entries) == 0, err
}

// Reset makes the root the image again. No process may be using it.
func (l Layer) Reset() error {
	// Changes under a mounted overlay are undefined, so it is taken down first.
	if err := unix.Unmount(l.rootfs, unix.MNT_DETACH); err != nil {
		return fmt.Errorf("unmount the root: %w", err)
	}
	emptied := errors.Join(emptyDir(l.upperDir), emptyDir(l.workDir), l.resetTop())
	// The root is mounted again whatever is left in it, because containerd expects it there.
	if err := errors.Join(emptied, l.mount()); err != nil {
		return fmt.Errorf("mount a fresh root: %w", err)
	}
	return nil
}

func (l Layer) resetTop() error {
	top, err := openRoot(l.upperDir)
	if err != nil {
		return err
	}
	defer top.close()
	return errors.Join(top.clearXattrs(), setOwnerAndMode(l.upperDir, int(l.top.Uid), int(l.top.Gid), l.top.Mode))
}

func (l Layer) mount() error {
	// The kernel shows more options than it was given, and takes one page of them at most.
	options := slices.Clone(l.options)
	if len(strings.Join(options, ",")) >= os.Getpagesize() {
		for i, option := range options {
			options[i] = strings.ReplaceAll(option, l.snapshotsDir()+"/", "")
		}
	}
	return <-thread.Go(func() error {
		// The thread gets a working directory of its own.
		if err := unix.Unshare(unix.CLONE_FS); err != nil {
			return err
		}
		if err := unix.Chdir(l.snapshotsDir()); err != nil {
			return err
		}
		return unix.Mount("overlay", l.rootfs, "overlay", l.flags, strings.Join(options, ","))
	})
}

func emptyDir(dir string) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		err = errors.Join(err, os.RemoveAll(filepath.Join(dir, entry.Name())))
	}
	return err
}
