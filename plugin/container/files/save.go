package files

import (
	"archive/tar"
	"bufio"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// SaveVolume writes all of the volume at source to a new tar file, less the relative paths in omit.
func SaveVolume(tarFile, source string, omit []string) error {
	return save(tarFile, source, omit, func(s *saver, root node) error { return s.tree(".", root) })
}

// SaveHeld is SaveVolume for only the directories and the files in held.
func SaveHeld(tarFile, source string, held []string) error {
	wanted := map[string]bool{}
	for _, name := range held {
		wanted[name] = true
	}
	return saveOnly(tarFile, source, wanted)
}

func saveOnly(tarFile, source string, wanted map[string]bool) error {
	return save(tarFile, source, nil, func(s *saver, root node) error {
		s.only = wanted
		return s.tree(".", root)
	})
}

// Save writes what differs from the image to a new tar file, less the relative paths in omit.
func (l Layer) Save(tarFile string, omit []string) error {
	upper, err := openRoot(l.upperDir)
	if err != nil {
		return err
	}
	defer upper.close()
	return save(tarFile, l.rootfs, omit, func(s *saver, merged node) error {
		s.unseen = maps.Clone(l.since)
		s.listed = map[string]bool{}
		if err := s.changes(".", upper, merged); err != nil {
			return err
		}
		return s.removals()
	})
}

func save(tarFile, source string, omit []string, walk func(*saver, node) error) error {
	root, err := openRoot(source)
	if err != nil {
		return err
	}
	defer root.close()
	f, err := os.OpenFile(tarFile, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	buffered := bufio.NewWriterSize(f, 1<<20)
	s := &saver{out: tar.NewWriter(buffered), omit: omit, firstNames: map[inode]string{}}
	err = walk(s, root)
	if err == nil {
		err = s.out.Close()
	}
	if err == nil {
		err = buffered.Flush()
	}
	return errors.Join(err, f.Close())
}

type inode struct{ dev, ino uint64 }

// saver writes a tree's files to a tar.
type saver struct {
	out  *tar.Writer
	omit []string
	// only, if set, names all that is saved beside the directories.
	only map[string]bool
	// firstNames has the name under which each hard-linked file was saved.
	firstNames map[inode]string
	// For a layer, unseen are the stamps whose names have not been met, and listed the directories that were looked through.
	unseen Stamps
	listed map[string]bool
}

// changes takes the names from overlayfs' upper directory and the files from the merged view,
// which is right even where the upper one holds only metadata.
func (s *saver) changes(name string, upper, merged node) error {
	stamp := s.meet(name)
	unchanged := stamp.describes(upper.stat)
	if upper.kind() != unix.S_IFDIR && unchanged {
		return nil
	}
	if upper.kind() != unix.S_IFDIR {
		return s.entry(name, merged)
	}
	attributes, err := upper.xattrNames()
	if err != nil {
		return fmt.Errorf("save %q: %w", name, err)
	}
	if slices.ContainsFunc(attributes, hidesLowerDir) && name != "." && !stamp.Opaque {
		if err := s.deletion(name); err != nil {
			return err
		}
		return s.tree(name, merged)
	}
	if !unchanged {
		if err := s.entry(name, merged); err != nil {
			return err
		}
	}
	s.listed[name] = true
	return s.children(name, upper, func(childName string, child node) error {
		// A socket is not saved, but it may hide a file of the image.
		if child.isWhiteout() || child.kind() == unix.S_IFSOCK {
			return s.deletion(childName)
		}
		mergedChild, err := openNode(merged.fd, path.Base(childName))
		if err != nil {
			return fmt.Errorf("save %q: %w", childName, err)
		}
		defer mergedChild.close()
		return s.changes(childName, child, mergedChild)
	})
}

// hidesLowerDir reports the marks of a directory that was made anew or renamed.
func hidesLowerDir(attribute string) bool {
	// In a user namespace containerd mounts with userxattr, which has no redirects.
	return attribute == "trusted.overlay.opaque" || attribute == "user.overlay.opaque" || attribute == "trusted.overlay.redirect"
}

func (s *saver) tree(name string, n node) error {
	if s.only != nil && !s.only[name] && n.kind() != unix.S_IFDIR {
		return nil
	}
	if err := s.entry(name, n); err != nil {
		return err
	}
	return s.children(name, n, s.tree)
}

// children visits what a directory holds. Any other file has none.
func (s *saver) children(name string, dir node, visit func(string, node) error) error {
	if dir.kind() != unix.S_IFDIR {
		return nil
	}
	if strings.Count(name, "/") >= maxDepth {
		return fmt.Errorf("%.100q is nested more than %d deep; flatten it", name, maxDepth)
	}
	entries, err := os.ReadDir(dir.path())
	if err != nil {
		return fmt.Errorf("list %q: %w", name, err)
	}
	for _, entry := range entries {
		childName := path.Join(name, entry.Name())
		child, err := openNode(dir.fd, entry.Name())
		if errors.Is(err, fs.ErrNotExist) {
			continue // another container of the pod removed it
		}
		if err != nil {
			return fmt.Errorf("save %q: %w", childName, err)
		}
		if child.isWhiteout() || !slices.Contains(s.omit, childName) {
			err = visit(childName, child)
		}
		child.close()
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *saver) deletion(name string) error {
	return s.out.WriteHeader(&tar.Header{Typeflag: tar.TypeChar, Name: name, Format: tar.FormatPAX})
}

func (s *saver) entry(name string, n node) error {
	// CRIU binds a socket's file anew, and tar has no type for one.
	if n.kind() == unix.S_IFSOCK {
		return nil
	}
	if err := s.write(name, n); err != nil {
		return fmt.Errorf("save %q: %w", name, err)
	}
	return nil
}

func (s *saver) write(name string, n node) error {
	h, err := s.header(name, n)
	if err != nil {
		return err
	}
	if h.Typeflag != tar.TypeReg {
		return s.out.WriteHeader(h)
	}
	f, l, err := n.openData()
	if err != nil {
		return err
	}
	defer f.Close()
	size, record := l.stored()
	h.Size = size
	if record != "" {
		h.PAXRecords[layoutRecord] = record
	}
	if err := s.out.WriteHeader(h); err != nil {
		return err
	}
	return l.copyData(s.out, f)
}

func (s *saver) header(name string, n node) (*tar.Header, error) {
	h := &tar.Header{
		Format: tar.FormatPAX, Name: name, Mode: int64(n.stat.Mode &^ unix.S_IFMT),
		Uid: int(n.stat.Uid), Gid: int(n.stat.Gid),
		ModTime: time.Unix(n.stat.Mtim.Unix()), AccessTime: time.Unix(n.stat.Atim.Unix()),
		PAXRecords: map[string]string{},
	}
	if n.kind() != unix.S_IFDIR && n.stat.Nlink > 1 {
		id := inode{n.stat.Dev, n.stat.Ino}
		if first, seen := s.firstNames[id]; seen {
			h.Typeflag = tar.TypeLink
			h.Linkname = first
			return h, nil
		}
		s.firstNames[id] = name
	}
	h.Typeflag = tarTypes[n.kind()]
	h.Devmajor, h.Devminor = int64(unix.Major(n.stat.Rdev)), int64(unix.Minor(n.stat.Rdev))
	if h.Typeflag == tar.TypeSymlink {
		var err error
		h.Linkname, err = readLink(n.fd, "")
		return h, err
	}
	attributes, err := n.xattrNames()
	for _, attribute := range attributes {
		if portableXattr(attribute) && err == nil {
			h.PAXRecords[xattrRecord+escapeXattr(attribute)], err = n.xattr(attribute)
		}
	}
	return h, err
}

var tarTypes = map[uint32]byte{
	unix.S_IFREG: tar.TypeReg, unix.S_IFDIR: tar.TypeDir, unix.S_IFLNK: tar.TypeSymlink,
	unix.S_IFIFO: tar.TypeFifo, unix.S_IFCHR: tar.TypeChar, unix.S_IFBLK: tar.TypeBlock,
}

// DiskUsage estimates the bytes that saving the tree at dir would write. What cannot be read counts as nothing.
func DiskUsage(dir string) (bytes int64) {
	_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
		var stat unix.Stat_t
		if unix.Lstat(path, &stat) == nil {
			bytes += stat.Blocks*512 + 2048 // with its headers
		}
		return nil
	})
	return bytes
}
