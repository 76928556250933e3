package files

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// MirrorVolume makes the volume at dir equal to a tar from SaveVolume. Files that are equal already stay
// as they are, since other containers may have them open. The others are saved in backup, a new tar
// file, for undo, which is to be called after an error too.
func MirrorVolume(ctx context.Context, tarFile, dir, backup string) (undo func() error, err error) {
	// An undo must also work once the restore has run out of time.
	untimed := context.WithoutCancel(ctx)
	info, err := os.Stat(dir)
	if err == nil && info.Mode().IsRegular() {
		if err := SaveVolume(backup, dir, nil); err != nil {
			return nothingToUndo, err
		}
		undo = func() error { return mirrorFile(untimed, backup, dir) }
		return undo, mirrorFile(ctx, tarFile, dir)
	}
	stale, err := staleEntries(ctx, tarFile, dir)
	if err != nil {
		return nothingToUndo, err
	}
	if err := saveOnly(backup, dir, stale); err != nil {
		return nothingToUndo, err
	}
	bringBack := func() error {
		_, err := LayVolume(untimed, backup, dir, nil)
		return errors.Join(err, layDirectories(untimed, backup, dir))
	}
	if err := removeAdded(dir, slices.Sorted(maps.Keys(stale))); err != nil {
		return bringBack, err
	}
	removeLaid, err := LayVolume(ctx, tarFile, dir, nil)
	undo = func() error {
		err := removeLaid()
		return errors.Join(err, bringBack())
	}
	if err != nil {
		return undo, err
	}
	return undo, layDirectories(ctx, tarFile, dir)
}

// CheckSubset returns a *ConflictError unless all that the volume at dir holds is in the tar too, and equal.
func CheckSubset(ctx context.Context, tarFile, dir string) error {
	stale, err := staleEntries(ctx, tarFile, dir)
	if err != nil || len(stale) == 0 {
		return err
	}
	return &ConflictError{slices.Min(slices.Collect(maps.Keys(stale)))}
}

// staleEntries names what the volume holds and the tar does not, or holds in another version.
func staleEntries(ctx context.Context, tarFile, dir string) (map[string]bool, error) {
	stale, err := namesIn(dir)
	if err != nil || len(stale) == 0 {
		return stale, err
	}
	return stale, lay(ctx, tarFile, dir, func(p *placer, h *tar.Header, content io.Reader) error {
		if !stale[h.Name] || h.Typeflag == tar.TypeLink && stale[h.Linkname] {
			return nil
		}
		existing, err := p.root.lookUp(h.Name)
		if err != nil {
			return err
		}
		defer existing.close()
		same, err := p.upToDate(existing, h, content)
		if same {
			delete(stale, h.Name)
		}
		return err
	})
}

// upToDate also compares owners and the targets of symlinks. It leaves a directory's mode and owner to layDirectories.
func (p *placer) upToDate(existing node, h *tar.Header, content io.Reader) (bool, error) {
	switch {
	case existing.kind() == unix.S_IFDIR:
		return h.Typeflag == tar.TypeDir, nil
	case int(existing.stat.Uid) != h.Uid || int(existing.stat.Gid) != h.Gid:
		return false, nil
	case existing.kind() == unix.S_IFLNK && h.Typeflag == tar.TypeSymlink:
		target, err := readLink(existing.fd, "")
		return target == h.Linkname, err
	}
	same, err := p.same(existing, h, content)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return same && err == nil, err
}

// namesIn lists all below dir but sockets, which no tar has.
func namesIn(dir string) (map[string]bool, error) {
	root, err := openRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.close()
	names := map[string]bool{}
	var visit func(name string, n node) error
	visit = func(name string, n node) error {
		if n.kind() != unix.S_IFSOCK && name != "." {
			names[name] = true
		}
		return new(saver).children(name, n, visit)
	}
	return names, visit(".", root)
}

// layDirectories gives the directories that were there already the tar's modes and owners.
func layDirectories(ctx context.Context, tarFile, dir string) error {
	return lay(ctx, tarFile, dir, func(p *placer, h *tar.Header, _ io.Reader) error {
		if h.Typeflag == tar.TypeDir {
			p.dirs = append(p.dirs, h)
		}
		return nil
	})
}

// LayRoot gives the volume at dir the owner and mode that its root has in a tar from SaveVolume.
func LayRoot(tarFile, dir string) (undo func() error, err error) {
	f, err := os.Open(tarFile)
	if err != nil {
		return nothingToUndo, err
	}
	defer f.Close()
	h, err := tar.NewReader(f).Next()
	if err != nil {
		return nothingToUndo, fmt.Errorf("read %s: %w", tarFile, err)
	}
	var before unix.Stat_t
	if err := unix.Stat(dir, &before); err != nil {
		return nothingToUndo, err
	}
	mode := before.Mode &^ unix.S_IFMT
	if h.Name != "." || int64(mode) == h.Mode && int(before.Uid) == h.Uid && int(before.Gid) == h.Gid {
		return nothingToUndo, nil
	}
	undo = func() error { return setOwnerAndMode(dir, int(before.Uid), int(before.Gid), mode) }
	return undo, setOwnerAndMode(dir, h.Uid, h.Gid, uint32(h.Mode)&^unix.S_IFMT)
}

// setOwnerAndMode sets the owner first, because chown clears set-ID bits.
func setOwnerAndMode(path string, uid, gid int, mode uint32) error {
	if err := unix.Chown(path, uid, gid); err != nil {
		return err
	}
	return unix.Chmod(path, mode)
}

// mirrorFile is MirrorVolume for a mount of one file, which can only be written in place.
func mirrorFile(ctx context.Context, tarFile, file string) error {
	return lay(ctx, tarFile, file, func(p *placer, h *tar.Header, content io.Reader) error {
		if h.Name != "." || h.Typeflag != tar.TypeReg {
			return fmt.Errorf("a file is mounted where the snapshot has %q", h.Name)
		}
		if err := writeFile(p.root.path(), os.O_TRUNC, h, content); err != nil {
			return err
		}
		return p.setMetadata(h)
	})
}
