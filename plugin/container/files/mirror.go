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
	nothing := func() error { return nil }
	if info, err := os.Stat(dir); err == nil && info.Mode().IsRegular() {
		if err := SaveVolume(backup, dir, nil); err != nil {
			return nothing, err
		}
		undo = func() error { return mirrorFile(context.WithoutCancel(ctx), backup, dir) }
		return undo, mirrorFile(ctx, tarFile, dir)
	}
	stale, err := staleEntries(ctx, tarFile, dir)
	if err != nil {
		return nothing, err
	}
	if err := saveOnly(backup, dir, stale); err != nil {
		return nothing, err
	}
	bringBack := func() error {
		_, err := LayVolume(context.WithoutCancel(ctx), backup, dir, nil)
		return errors.Join(err, layDirectories(context.WithoutCancel(ctx), backup, dir))
	}
	if err := removeAdded(dir, slices.Sorted(maps.Keys(stale))); err != nil {
		return bringBack, err
	}
	removeLaid, err := LayVolume(ctx, tarFile, dir, nil)
	undo = func() error { return errors.Join(removeLaid(), bringBack()) }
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
		same, err := sameEntry(p.root, existing, h, content)
		if same {
			delete(stale, h.Name)
		}
		return err
	})
}

// sameEntry leaves a directory's mode and owner to layDirectories.
func sameEntry(root, existing node, h *tar.Header, content io.Reader) (bool, error) {
	switch {
	case existing.kind() == unix.S_IFDIR:
		return h.Typeflag == tar.TypeDir, nil
	case int(existing.stat.Uid) != h.Uid || int(existing.stat.Gid) != h.Gid:
		return false, nil
	case existing.kind() == unix.S_IFLNK && h.Typeflag == tar.TypeSymlink:
		target, err := readLink(existing.fd, "")
		return target == h.Linkname, err
	}
	err := requireSame(root, existing, h, content)
	if _, differs := errors.AsType[*ConflictError](err); differs || errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

// namesIn lists all below dir but sockets, which no tar has.
func namesIn(dir string) (map[string]bool, error) {
	root, err := openRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.close()
	names, walker := map[string]bool{}, &saver{}
	var visit func(name string, n node) error
	visit = func(name string, n node) error {
		if n.kind() != unix.S_IFSOCK && name != "." {
			names[name] = true
		}
		if n.kind() != unix.S_IFDIR {
			return nil
		}
		return walker.children(name, n, visit)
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
	nothing := func() error { return nil }
	f, err := os.Open(tarFile)
	if err != nil {
		return nothing, err
	}
	defer f.Close()
	h, err := tar.NewReader(f).Next()
	if err != nil {
		return nothing, fmt.Errorf("read %s: %w", tarFile, err)
	}
	var before unix.Stat_t
	if err := unix.Stat(dir, &before); err != nil {
		return nothing, err
	}
	mode := before.Mode &^ unix.S_IFMT
	if h.Name != "." || int64(mode) == h.Mode && int(before.Uid) == h.Uid && int(before.Gid) == h.Gid {
		return nothing, nil
	}
	set := func(uid, gid int, mode uint32) error {
		return errors.Join(unix.Chown(dir, uid, gid), unix.Chmod(dir, mode))
	}
	undo = func() error { return set(int(before.Uid), int(before.Gid), mode) }
	return undo, set(h.Uid, h.Gid, uint32(h.Mode)&^unix.S_IFMT)
}

// mirrorFile is MirrorVolume for a mount of one file, which can only be written in place.
func mirrorFile(ctx context.Context, tarFile, file string) error {
	return lay(ctx, tarFile, file, func(p *placer, h *tar.Header, content io.Reader) error {
		if h.Name != "." || h.Typeflag != tar.TypeReg {
			return fmt.Errorf("a file is mounted where the snapshot has %q", h.Name)
		}
		f, err := os.OpenFile(p.root.path(), os.O_WRONLY|os.O_TRUNC, 0)
		if err != nil {
			return err
		}
		return errors.Join(writeContent(f, h, content), f.Close(), p.setMetadata(h))
	})
}
