package mounts

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
)

// Locate finds the mount that holds a resolved path, and the path within it. It reports false for
// a path in the container's root file system.
func (ms List) Locate(path string) (m Mount, within string, ok bool) {
	for _, m := range slices.Backward(ms) {
		if rel, err := filepath.Rel(m.Path, path); err == nil && filepath.IsLocal(rel) {
			return m, rel, true
		}
	}
	return Mount{}, strings.TrimPrefix(path, "/"), false
}

// LocateName is Locate for a path as a user wrote it. A final symlink is not followed.
func (ms List) LocateName(rootfs, path string) (m Mount, within string, ok bool, err error) {
	dir, err := ms.resolve(rootfs, filepath.Dir(path))
	m, within, ok = ms.Locate(filepath.Join(dir, filepath.Base(path)))
	return m, within, ok, err
}

// resolve follows the symlinks of a container's path within its root.
func (ms List) resolve(rootfs, path string) (string, error) {
	return securejoin.SecureJoinVFS("/", path, mountedView{rootfs, ms})
}

// mountedView is the container's file system as the host can read it. A mount hides the image's
// symlinks, such as an old /dev/shm, and may bring its own.
type mountedView struct {
	rootfs string
	mounts List
}

func (v mountedView) hostPath(path string) (string, error) {
	m, within, mounted := v.mounts.Locate(filepath.Clean(path))
	switch {
	case !mounted:
		return filepath.Join(v.rootfs, within), nil
	case m.Kind == Virtual || within == ".":
		return "", fs.ErrNotExist // so no symlink
	default:
		return filepath.Join(m.Source, within), nil
	}
}

func (v mountedView) Lstat(path string) (fs.FileInfo, error) {
	path, err := v.hostPath(path)
	if err != nil {
		return nil, err
	}
	info, err := os.Lstat(path)
	if errors.Is(err, fs.ErrPermission) {
		err = fs.ErrNotExist // NFS may keep root out
	}
	return info, err
}

func (v mountedView) Readlink(path string) (string, error) {
	path, err := v.hostPath(path)
	if err != nil {
		return "", err
	}
	return os.Readlink(path)
}

// DataLink is the symlink in a Content volume that leads to the directory with today's files.
const DataLink = "..data"

// Current returns this pod's path for a file that was at within in another pod's volume, where
// the directory behind DataLink had another name.
func (m Mount) Current(within string) string {
	first, rest, _ := strings.Cut(within, "/")
	today, err := os.Readlink(filepath.Join(m.Source, DataLink))
	if err == nil && strings.HasPrefix(first, "..") {
		first = today
	}
	return filepath.Join(m.Path, first, rest)
}
