package files

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/plugin/container/mounts"
)

// Summary stands for a tree in a comparison. Sockets are no part of its digest: they hold nothing, and are bound anew.
type Summary struct {
	Digest string `json:"digest,omitempty"`
	// Empty is set for a directory with nothing in it.
	Empty bool `json:"empty,omitempty"`
	// HasSocket is set if there is a way to another process in it.
	HasSocket bool `json:"hasSocket,omitempty"`
	// Changed is the last time that anything in it was written, added or removed.
	Changed time.Time `json:"changed,omitzero"`
}

// Tree is a volume on the node, as one container mounts it.
type Tree struct {
	Source string
	// MountPoints are the relative paths that other mounts cover. The runtime makes them and
	// their parents once the container is created, so neither counts.
	MountPoints []string
	anyOwner    bool
}

// Limits bound the work of a summary.
type Limits struct {
	Entries int
	Bytes   int64
}

// ErrTooManyBytes is wrapped by the error for a tree with more content than the limit.
var ErrTooManyBytes = errors.New("it holds too much")

// SummarizeMetadata reads no file. A file's inode number and change time stand for its content, as no
// program can set either. A directory's do not count, since its entries are listed.
func SummarizeMetadata(ctx context.Context, tree Tree, maxEntries int) (Summary, error) {
	return summarize(ctx, tree, maxEntries, func(s *summarizer, e entry) error {
		fmt.Fprintln(s.sum, e.stat.Size, e.stat.Ino, e.stat.Mtim, e.stat.Ctim)
		return nil
	})
}

// SummarizeWrites goes by each file's size and modification time. Those last when a volume is mounted on another node,
// and when kubelet or an init container sets its owners and modes again.
func SummarizeWrites(ctx context.Context, tree Tree, maxEntries int) (Summary, error) {
	tree.anyOwner = true
	return summarize(ctx, tree, maxEntries, func(s *summarizer, e entry) error {
		fmt.Fprintln(s.sum, e.stat.Size, e.stat.Mtim)
		return nil
	})
}

// Flush waits until the file system of a path has all that was written to it.
func Flush(path string) error {
	f, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if errors.Is(err, unix.ENXIO) {
		return nil // a socket
	}
	if err != nil {
		return errors.Unwrap(err) // the node's path means nothing to the user
	}
	defer f.Close()
	return unix.Syncfs(int(f.Fd()))
}

// SummarizeContent is equal for trees with the same names, modes, owners and bytes, whenever they were written.
func SummarizeContent(ctx context.Context, tree Tree, limits Limits) (Summary, error) {
	// The sizes come first, so that a tree over the limit is refused without reading any of it.
	var bytes int64
	summary, err := summarize(ctx, tree, limits.Entries, func(s *summarizer, e entry) error {
		if e.stat.Size > limits.Bytes-bytes {
			return fmt.Errorf("%w, over %d MiB", ErrTooManyBytes, limits.Bytes>>20)
		}
		bytes += e.stat.Size
		fmt.Fprintln(s.sum, e.stat.Size)
		return nil
	})
	if err != nil || bytes == 0 {
		return summary, err
	}
	return summarize(ctx, tree, limits.Entries, (*summarizer).addContent)
}

// SummarizeDriver is equal for a file of the same build of a driver, on any node. Its libraries are too large to read at
// each start, so of those it takes the size and the beginning, which has the build ID.
func SummarizeDriver(ctx context.Context, tree Tree) (Summary, error) {
	const small, beginning = 1 << 20, 64 << 10
	summary, err := summarize(ctx, tree, 1, func(s *summarizer, e entry) error {
		fmt.Fprintln(s.sum, e.stat.Size)
		if e.stat.Size > small {
			e.stat.Size = beginning
		}
		return s.addContent(e)
	})
	summary.HasSocket = false // the driver's own daemons tell a process nothing that outlasts its use of the GPU
	return summary, err
}

// WrittenSince reports whether a file with content has changed since a time, or that cannot be ruled out.
func WrittenSince(ctx context.Context, tree Tree, maxEntries int, since time.Time) bool {
	// The kernel stamps files by a coarser clock.
	const slack = 20 * time.Millisecond
	_, err := summarize(ctx, tree, maxEntries, func(_ *summarizer, e entry) error {
		if e.stat.Size > 0 && time.Unix(e.stat.Ctim.Unix()).After(since.Add(-slack)) {
			return fs.ErrExist
		}
		return nil
	})
	return err != nil
}

// An entry is a name in an open directory, or that directory itself if base is ".".
type entry struct {
	dir  node
	base string
	stat unix.Stat_t
}

type summarizer struct {
	ctx        context.Context
	sum        hash.Hash
	addRegular func(*summarizer, entry) error
	// listed counts the names that were read, and added those that count.
	maxEntries, listed, added int
	changed                   time.Time
	hasSocket, anyOwner       bool
	mountPoints               []string
	// dataDir is the directory behind kubelet's link ..data, which is named by the time in each pod.
	dataDir string
}

func summarize(ctx context.Context, tree Tree, maxEntries int, addRegular func(*summarizer, entry) error) (Summary, error) {
	root, err := openRoot(tree.Source)
	if err != nil {
		return Summary{}, errors.Unwrap(err) // the node's path means nothing to the user
	}
	defer root.close()
	s := &summarizer{ctx: ctx, sum: sha256.New(), addRegular: addRegular, maxEntries: maxEntries, mountPoints: tree.MountPoints}
	s.anyOwner = tree.anyOwner
	target, err := readLink(root.fd, mounts.DataLink)
	if err == nil && strings.HasPrefix(target, "..") && !strings.Contains(target, "/") {
		s.dataDir = target
	}
	if err := s.add(".", entry{dir: root, base: ".", stat: root.stat}); err != nil {
		return Summary{}, err
	}
	empty := root.kind() == unix.S_IFDIR && s.added == 1
	return Summary{Digest: hex.EncodeToString(s.sum.Sum(nil)), Empty: empty, HasSocket: s.hasSocket, Changed: s.changed}, nil
}

func (s *summarizer) add(name string, e entry) error {
	kind := e.stat.Mode & unix.S_IFMT
	if slices.Contains(s.mountPoints, name) {
		return nil
	}
	leadsToMount := slices.ContainsFunc(s.mountPoints, func(point string) bool { return strings.HasPrefix(point, name+"/") })
	if leadsToMount && kind == unix.S_IFDIR {
		return s.addChildren(name, e)
	}
	if kind == unix.S_IFSOCK {
		s.hasSocket = true
		return nil
	}
	if s.ctx.Err() != nil {
		return context.Cause(s.ctx)
	}
	s.added++
	changed := time.Unix(e.stat.Ctim.Unix())
	if changed.After(s.changed) {
		s.changed = changed
	}
	if s.anyOwner {
		fmt.Fprintf(s.sum, "%q %o\n", name, kind)
	} else {
		fmt.Fprintf(s.sum, "%q %o %d %d %d\n", name, e.stat.Mode, e.stat.Uid, e.stat.Gid, e.stat.Rdev)
	}
	if name == "." || e.stat.Dev != e.dir.stat.Dev {
		if err := checkStoresFiles(e); err != nil {
			return err
		}
	}
	switch {
	case kind == unix.S_IFDIR:
		return s.addChildren(name, e)
	case kind == unix.S_IFREG:
		return s.addRegular(s, e)
	case kind == unix.S_IFBLK:
		return fmt.Errorf("%.100q is a block device", name)
	case kind == unix.S_IFLNK && (name != mounts.DataLink || s.dataDir == ""):
		target, err := readLink(e.dir.fd, e.base)
		fmt.Fprintf(s.sum, "%q\n", target)
		return err
	}
	return nil
}

func (s *summarizer) addChildren(name string, e entry) error {
	if strings.Count(name, "/") >= maxDepth {
		return fmt.Errorf("it is nested more than %d deep", maxDepth)
	}
	dir, err := e.dir.lookUp(e.base)
	if err != nil {
		return fmt.Errorf("open %.100q: %w", name, err)
	}
	defer dir.close()
	bases, err := s.list(name, dir)
	if err != nil {
		return err
	}
	for _, base := range bases {
		child := entry{dir: dir, base: base}
		childName := path.Join(name, base)
		if childName == s.dataDir {
			childName = mounts.DataLink + ".target"
		}
		err := unix.Fstatat(dir.fd, base, &child.stat, unix.AT_SYMLINK_NOFOLLOW|unix.AT_NO_AUTOMOUNT)
		if err != nil {
			return fmt.Errorf("look at %.100q: %w", childName, err)
		}
		if err := s.add(childName, child); err != nil {
			return err
		}
	}
	return nil
}

// list stops at the limit, however large the directory is.
func (s *summarizer) list(name string, dir node) ([]string, error) {
	f, err := os.OpenFile(dir.path(), os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, fmt.Errorf("list %.100q: %w", name, errors.Unwrap(err))
	}
	defer f.Close()
	bases, err := f.Readdirnames(s.maxEntries - s.listed + 1)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("list %.100q: %w", name, errors.Unwrap(err))
	}
	s.listed += len(bases)
	if s.listed > s.maxEntries {
		return nil, fmt.Errorf("it has over %d entries", s.maxEntries)
	}
	slices.Sort(bases)
	return bases, nil
}

func (s *summarizer) addContent(e entry) error {
	fmt.Fprintln(s.sum, e.stat.Size)
	n, err := e.dir.lookUp(e.base)
	if err != nil {
		return err
	}
	defer n.close()
	if n.kind() != unix.S_IFREG {
		return fs.ErrNotExist
	}
	// A lease on the file would block the open.
	f, err := os.OpenFile(n.path(), os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return fmt.Errorf("read %.100q: %w", e.base, errors.Unwrap(err))
	}
	defer f.Close()
	const step = 16 << 20
	for left := e.stat.Size; left > 0 && s.ctx.Err() == nil; left -= step {
		if _, err := io.CopyN(s.sum, f, min(left, step)); err != nil {
			return fmt.Errorf("%.100q changed while it was read", e.base)
		}
	}
	return context.Cause(s.ctx)
}

// checkStoresFiles refuses the kernel's own file systems, whose files change with no trace in their metadata.
func checkStoresFiles(e entry) error {
	n, err := e.dir.lookUp(e.base)
	if err != nil {
		return err
	}
	defer n.close()
	var filesystem unix.Statfs_t
	if err := unix.Fstatfs(n.fd, &filesystem); err != nil {
		return err
	}
	switch filesystem.Type {
	case unix.PROC_SUPER_MAGIC, unix.SYSFS_MAGIC, unix.CGROUP_SUPER_MAGIC, unix.CGROUP2_SUPER_MAGIC, unix.DEBUGFS_MAGIC,
		unix.TRACEFS_MAGIC, unix.SECURITYFS_MAGIC, unix.BPF_FS_MAGIC:
		return errors.New("it shows the kernel's state")
	}
	return nil
}

func readLink(dir int, base string) (string, error) {
	target := make([]byte, unix.PathMax)
	size, err := unix.Readlinkat(dir, base, target)
	return string(target[:max(size, 0)]), err
}
