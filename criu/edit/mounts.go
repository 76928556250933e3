package edit

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/checkpoint-restore/go-criu/v8/crit/images/mnt"
	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/criu"
	"github.com/rekindle-dev/rekindle/criu/image"
)

// maxSkeleton is well above the number of entries that runc puts into /dev.
const maxSkeleton = 256

// nodeTypes are what mknod makes, by their flag in a tar.
var nodeTypes = map[byte]uint32{
	tar.TypeReg: unix.S_IFREG, tar.TypeChar: unix.S_IFCHR, tar.TypeBlock: unix.S_IFBLK, tar.TypeFifo: unix.S_IFIFO,
}

// A skeleton is a tmpfs with names in its root and no data, as /dev usually is. The root comes first.
type skeleton []*tar.Header

// readSkeleton returns nil if the dump in dir has more of a mount than that, or nothing.
func readSkeleton(dir string, m *mnt.MntEntry) skeleton {
	if m.GetFstype() != uint32(mnt.Fstype_TMPFS) || m.ExtKey != nil || m.GetRoot() != "/" {
		return nil
	}
	f, err := os.Open(tmpfsImage(dir, m))
	if err != nil {
		return nil
	}
	defer f.Close()
	unzipped, err := gzip.NewReader(f)
	if err != nil {
		return nil
	}
	var entries skeleton
	content := tar.NewReader(unzipped)
	for len(entries) <= maxSkeleton {
		h, err := content.Next()
		if errors.Is(err, io.EOF) {
			return entries
		}
		if err != nil {
			return nil
		}
		h.Name = path.Clean(h.Name)
		known := h.Typeflag == tar.TypeDir || h.Typeflag == tar.TypeSymlink || nodeTypes[h.Typeflag] != 0
		isRoot := h.Name == "." && h.Typeflag == tar.TypeDir
		if !known || h.Size != 0 || strings.Contains(h.Name, "/") || h.Name == ".." || isRoot != (len(entries) == 0) {
			return nil
		}
		entries = append(entries, h)
	}
	return nil
}

// fill makes the entries in an empty directory. Each is new, so none is reached through a link.
func (s skeleton) fill(dir string) error {
	for _, h := range s[1:] {
		if err := makeEntry(filepath.Join(dir, h.Name), h); err != nil {
			return fmt.Errorf("make %q: %w", h.Name, err)
		}
	}
	for _, h := range s {
		if err := setAttributes(filepath.Join(dir, h.Name), h); err != nil {
			return fmt.Errorf("make %q: %w", h.Name, err)
		}
	}
	return nil
}

func makeEntry(name string, h *tar.Header) error {
	switch h.Typeflag {
	case tar.TypeDir:
		return unix.Mkdir(name, 0o700)
	case tar.TypeSymlink:
		return unix.Symlink(h.Linkname, name)
	}
	return unix.Mknod(name, nodeTypes[h.Typeflag], int(unix.Mkdev(uint32(h.Devmajor), uint32(h.Devminor))))
}

func setAttributes(name string, h *tar.Header) error {
	if err := unix.Lchown(name, h.Uid, h.Gid); err != nil {
		return err
	}
	if h.Typeflag != tar.TypeSymlink {
		if err := unix.Chmod(name, uint32(h.Mode)); err != nil {
			return err
		}
	}
	modified := unix.Timespec{Sec: h.ModTime.Unix()}
	return unix.UtimesNanoAt(unix.AT_FDCWD, name, []unix.Timespec{modified, modified}, unix.AT_SYMLINK_NOFOLLOW)
}

// mount makes a tmpfs with the skeleton at dir, which must not exist.
func (s skeleton) mount(dir, source string, flags uintptr, options string) error {
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	if err := unix.Mount(source, dir, "tmpfs", flags, options); err != nil {
		return err
	}
	return s.fill(dir)
}

// Premount mounts in workDir what a restore is to bind, and edits the images to match. The caller
// detaches those mounts, after an error too.
func Premount(imageDir, workDir string) ([]criu.ExternalMount, error) {
	top := filepath.Join(workDir, "mounts") // so that one unmount takes all
	mask, err := premountMask(top)
	if err != nil {
		return nil, fmt.Errorf("make a null device: %w", err)
	}
	made, err := premountSkeletons(imageDir, top)
	return append(made, mask), err
}

// premountMask gives masked files, such as /proc/keys, a null device of their own. runc would bind
// the node's over them, and so let the container's root change its mode.
func premountMask(dir string) (criu.ExternalMount, error) {
	content := skeleton{{Name: ".", Mode: 0o700}, {Name: "null", Typeflag: tar.TypeChar, Devmajor: 1, Devminor: 3, Mode: 0o666}}
	err := content.mount(dir, "tmpfs", unix.MS_NOSUID, "")
	return criu.ExternalMount{Destination: os.DevNull, Source: filepath.Join(dir, "null")}, err
}

// premountSkeletons spares CRIU a run of tar and gzip for each.
func premountSkeletons(imageDir, top string) (made []criu.ExternalMount, err error) {
	tables, err := image.Glob(imageDir, "mountpoints")
	if err != nil || len(tables) != 1 {
		return nil, err
	}
	mounts, err := image.ReadEntries(tables[0], &mnt.MntEntry{})
	if err != nil {
		return nil, err
	}
	views := map[uint32]int{} // by file system
	for _, m := range mounts {
		if m.ExtKey == nil {
			views[m.GetRootDev()]++
		}
	}
	for _, m := range mounts {
		if views[m.GetRootDev()] != 1 || m.GetSbFlags() != 0 || m.GetSharedId() != 0 || m.GetMasterId() != 0 {
			continue
		}
		content := readSkeleton(imageDir, m)
		if content == nil {
			continue
		}
		key := fmt.Sprint("tmpfs-", m.GetMntId())
		dir := filepath.Join(top, key)
		// CRIU gives its own bind the container's flags.
		if err := content.mount(dir, m.GetSource(), unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, m.GetOptions()); err != nil {
			return nil, fmt.Errorf("bring back the tmpfs at %q: %w", m.GetMountpoint(), err)
		}
		m.ExtKey = &key
		made = append(made, criu.ExternalMount{Destination: key, Source: dir})
	}
	return made, image.WriteEntries(tables[0], "MNTS", mounts...)
}

// Streamline spares each restore of a dump a run of tar and gzip for each masked directory. CRIU
// mounts a file system of the type AUTO by its name and options, and fills it with nothing.
func Streamline(dir string) error {
	return image.RewriteAll(dir, "mountpoints", &mnt.MntEntry{}, func(m *mnt.MntEntry) {
		if m.GetSbFlags()&unix.MS_RDONLY != 0 && readSkeleton(dir, m).untouched() {
			m.Fstype = new(uint32(mnt.Fstype_AUTO))
			m.Fsname = new("tmpfs")
		}
	})
}

// untouched reports whether a tmpfs is as a new one.
func (s skeleton) untouched() bool {
	return len(s) == 1 && s[0].Uid == 0 && s[0].Gid == 0 && s[0].Mode == unix.S_ISVTX|0o777
}
