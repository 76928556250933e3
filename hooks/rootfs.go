package hooks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	// createdFileMode lets an application read the file after it has changed to another user.
	createdFileMode = 0o644
	maxOpenRetries  = 32
)

// rootFS is a descriptor of a container's root directory. No path or symlink leads out of it.
type rootFS int

// inRootFS runs fn on the container's files with the rights of its user.
func (c *container) inRootFS(ctx context.Context, fn func(rootFS) error) error {
	return c.isolated(ctx, func() error {
		user, err := c.rights()
		if err != nil {
			return err
		}
		root, err := c.init.open("root", unix.O_PATH|unix.O_DIRECTORY)
		if err != nil {
			return err
		}
		defer root.Close()
		return user.use(root, fn)
	})
}

// use runs fn on the files under root, with these rights. It leaves the calling thread fit for nothing else.
func (r rights) use(root *os.File, fn func(rootFS) error) error {
	// Threads share one umask until they part with it.
	if err := unix.Unshare(unix.CLONE_FS); err != nil {
		return fmt.Errorf("unshare the umask: %w", err)
	}
	unix.Umask(0)
	if err := r.assume(); err != nil {
		return fmt.Errorf("act as user %d: %w", r.uid, err)
	}
	return fn(rootFS(root.Fd()))
}

func (r rootFS) open(name string, flags, mode uint64) (fd int, err error) {
	how := unix.OpenHow{
		Flags:   flags | unix.O_CLOEXEC,
		Mode:    mode,
		Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_MAGICLINKS,
	}
	// Without its slash, the longest path that settings allow fits PATH_MAX.
	if name != "/" {
		name = strings.TrimPrefix(name, "/")
	}
	// EAGAIN means that a rename, anywhere on the node, raced with a ".." in a symlink.
	for range maxOpenRetries {
		fd, err = unix.Openat2(int(r), name, &how)
		if !errors.Is(err, unix.EAGAIN) && !errors.Is(err, unix.EINTR) {
			break
		}
	}
	return fd, err
}

// fileType returns the S_IFMT bits of a file. O_PATH keeps it from waking a FIFO or a device.
func (r rootFS) fileType(name string, flags uint64) (uint32, error) {
	fd, err := r.open(name, unix.O_PATH|flags, 0)
	if err != nil {
		return 0, err
	}
	defer unix.Close(fd)
	var stat unix.Stat_t
	err = unix.Fstat(fd, &stat)
	return stat.Mode & unix.S_IFMT, err
}

func (r rootFS) requireRegular(name string, flags uint64) error {
	kind, err := r.fileType(name, flags)
	if err != nil || kind == unix.S_IFREG {
		return err
	}
	names := map[uint32]string{unix.S_IFDIR: "directory", unix.S_IFLNK: "symlink", unix.S_IFIFO: "FIFO", unix.S_IFSOCK: "socket"}
	return fmt.Errorf("is a %s, not a regular file", cmp.Or(names[kind], "device"))
}

func (r rootFS) create(name string) error {
	// O_EXCL neither opens what is there nor follows a final symlink.
	fd, err := r.open(name, unix.O_CREAT|unix.O_EXCL|unix.O_WRONLY, createdFileMode)
	switch {
	case err == nil:
		return unix.Close(fd)
	case errors.Is(err, unix.EEXIST):
		return r.requireRegular(name, unix.O_NOFOLLOW)
	case errors.Is(err, unix.ENOENT):
		return fmt.Errorf("%w; its directory must exist", err)
	case errors.Is(err, unix.EROFS), errors.Is(err, unix.EACCES):
		return fmt.Errorf("%w; choose a directory that the container's user can write to", err)
	default:
		return err
	}
}

func (r rootFS) remove(name string) error {
	// On a read-only mount, unlink fails even for a file that is not there.
	_, err := r.fileType(name, unix.O_NOFOLLOW)
	if err == nil {
		err = r.unlink(name)
	}
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) {
		return nil
	}
	return err
}

func (r rootFS) unlink(name string) error {
	dir, err := r.open(path.Dir(name), unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	return unix.Unlinkat(dir, path.Base(name), 0)
}
