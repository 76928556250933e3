// Package files saves a container's writable layer or a volume as a tar, and lays it into another
// container. Both sides are untrusted, and other processes may change them meanwhile, so every
// file is reached through a descriptor and no symlink is ever followed.
//
// The tar has two conventions of its own. A deletion is a character device 0:0, as in overlayfs. A
// file with holes holds its data only, and a PAX record says where that goes.
package files

import (
	"archive/tar"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	xattrRecord = "SCHILY.xattr."
	// maxDepth is far above real trees, and bounds the descriptors that a walk holds.
	maxDepth = 256
)

// node is an O_PATH descriptor: it pins a file of any type without opening it.
type node struct {
	fd   int
	stat unix.Stat_t
}

func openNode(dir int, name string) (node, error) {
	fd, err := unix.Openat2(dir, name, &unix.OpenHow{
		Flags:   unix.O_PATH | unix.O_NOFOLLOW | unix.O_CLOEXEC,
		Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS,
	})
	return statNode(fd, err)
}

func openRoot(path string) (node, error) {
	root, err := statNode(unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0))
	if err != nil {
		return root, &os.PathError{Op: "open", Path: path, Err: err}
	}
	return root, nil
}

// lookUp opens a path below root, where "." is root itself even if that is a single file.
func (n node) lookUp(path string) (node, error) {
	if path == "." {
		return statNode(unix.FcntlInt(uintptr(n.fd), unix.F_DUPFD_CLOEXEC, 0))
	}
	return openNode(n.fd, path)
}

func statNode(fd int, err error) (node, error) {
	n := node{fd: fd}
	if err != nil {
		return n, err
	}
	if err := unix.Fstat(fd, &n.stat); err != nil {
		n.close()
		return n, err
	}
	return n, nil
}

func (n node) close()       { _ = unix.Close(n.fd) }
func (n node) kind() uint32 { return n.stat.Mode & unix.S_IFMT }

// path names the node for the calls that take no O_PATH descriptor.
func (n node) path() string { return "/proc/self/fd/" + strconv.Itoa(n.fd) }

func (n node) isWhiteout() bool { return n.kind() == unix.S_IFCHR && n.stat.Rdev == 0 }

func isDeletion(h *tar.Header) bool {
	return h.Typeflag == tar.TypeChar && h.Devmajor == 0 && h.Devminor == 0
}

// portableXattr leaves out SELinux labels, which belong to the pod, and overlayfs' own attributes.
func portableXattr(name string) bool {
	return strings.HasPrefix(name, "user.") && !strings.HasPrefix(name, "user.overlay.") ||
		strings.HasPrefix(name, "system.posix_acl_") || name == "security.capability"
}

// A PAX key cannot hold "=", so attribute names are escaped as GNU tar does it.
var (
	escapeXattr   = strings.NewReplacer("%", "%25", "=", "%3D").Replace
	unescapeXattr = strings.NewReplacer("%25", "%", "%3D", "=").Replace
)

// clearXattrs removes the portable attributes.
func (n node) clearXattrs() error {
	names, err := n.xattrNames()
	for _, name := range names {
		if portableXattr(name) && err == nil {
			err = unix.Removexattr(n.path(), name)
		}
	}
	return err
}

func (n node) xattrNames() ([]string, error) {
	list, err := readSized(func(buf []byte) (int, error) { return unix.Listxattr(n.path(), buf) })
	if errors.Is(err, unix.ENOTSUP) {
		return nil, nil
	}
	return strings.FieldsFunc(list, func(r rune) bool { return r == 0 }), err
}

func (n node) xattr(name string) (string, error) {
	value, err := readSized(func(buf []byte) (int, error) { return unix.Getxattr(n.path(), name, buf) })
	if err != nil {
		return "", fmt.Errorf("attribute %q: %w", name, err)
	}
	return value, nil
}

// readSized makes a call that, given no buffer, returns the size that it needs.
func readSized(call func([]byte) (int, error)) (string, error) {
	size, err := call(nil)
	if err != nil || size == 0 {
		return "", err
	}
	buf := make([]byte, size)
	size, err = call(buf)
	return string(buf[:max(size, 0)]), err
}
