package files

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// ConflictError names a file that a process held, and that a volume already has in another version.
type ConflictError struct{ Path string }

func (e *ConflictError) Error() string { return fmt.Sprintf("%q differs from the snapshot's", e.Path) }

// LayVolume adds the files in a tar from SaveVolume to the volume at dir. It overwrites nothing:
// what is there stays, and is a *ConflictError if it differs and its relative path is in held.
// undo removes what was added, and is to be called after an error too.
func LayVolume(ctx context.Context, tarFile, dir string, held map[string]bool) (undo func() error, err error) {
	held, err = withFirstNames(tarFile, held)
	if err != nil {
		return nothingToUndo, err
	}
	var added []string
	err = lay(ctx, tarFile, dir, func(p *placer, h *tar.Header, content io.Reader) error {
		existing, err := p.root.lookUp(h.Name)
		switch {
		case err == nil:
			defer existing.close()
			if held[h.Name] {
				return p.requireSame(existing, h, content)
			}
			return nil
		case errors.Is(err, unix.ENOTDIR), errors.Is(err, unix.ELOOP):
			// A file or a symlink stands where the snapshot has a directory.
			if held[h.Name] {
				return &ConflictError{h.Name}
			}
			return nil
		case !errors.Is(err, fs.ErrNotExist):
			return err
		}
		err = p.create(h, content)
		if !errors.Is(err, fs.ErrExist) {
			added = append(added, h.Name)
		}
		return err
	})
	return func() error { return removeAdded(dir, added) }, err
}

func nothingToUndo() error { return nil }

// withFirstNames adds, for each held hard link, the name under which the tar has its content.
func withFirstNames(tarFile string, held map[string]bool) (map[string]bool, error) {
	if len(held) == 0 {
		return held, nil
	}
	f, err := os.Open(tarFile)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	held = maps.Clone(held)
	in := tar.NewReader(f)
	for {
		h, err := in.Next()
		if errors.Is(err, io.EOF) {
			return held, nil
		}
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", tarFile, err)
		}
		if h.Typeflag == tar.TypeLink && held[h.Name] {
			held[h.Linkname] = true
		}
	}
}

func removeAdded(dir string, added []string) error {
	root, err := openRoot(dir)
	if err != nil {
		return err
	}
	defer root.close()
	var errs []error
	for _, name := range slices.Backward(added) {
		// A directory that has gained other files since then stays.
		err := (&placer{root: root}).remove(name, os.Remove)
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, unix.ENOTEMPTY) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

func (p *placer) requireSame(existing node, h *tar.Header, content io.Reader) error {
	same, err := p.same(existing, h, content)
	if err == nil && !same {
		return &ConflictError{h.Name}
	}
	return err
}

// same compares a file's type, mode and content with an entry's.
func (p *placer) same(existing node, h *tar.Header, content io.Reader) (bool, error) {
	if h.Typeflag == tar.TypeLink {
		first, err := p.root.lookUp(h.Linkname)
		if err != nil {
			return false, err
		}
		defer first.close()
		return first.stat.Ino == existing.stat.Ino, nil
	}
	if tarTypes[existing.kind()] != h.Typeflag || int64(existing.stat.Mode&^unix.S_IFMT) != h.Mode {
		return false, nil
	}
	if h.Typeflag != tar.TypeReg {
		return true, nil
	}
	return sameContent(existing, h, content)
}

// sameContent may say no for equal files with different holes, which costs a cold start at worst.
func sameContent(existing node, h *tar.Header, content io.Reader) (bool, error) {
	f, l, err := existing.openData()
	if err != nil {
		return false, err
	}
	defer f.Close()
	size, record := l.stored()
	if size != h.Size || record != h.PAXRecords[layoutRecord] {
		return false, nil
	}
	found, saved := sha256.New(), sha256.New()
	if err := l.copyData(found, f); err != nil {
		return false, err
	}
	_, err = io.Copy(saved, content)
	return bytes.Equal(found.Sum(nil), saved.Sum(nil)), err
}
