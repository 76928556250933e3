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
	if held, err = withFirstNames(tarFile, held); err != nil {
		return func() error { return nil }, err
	}
	var added []string
	err = lay(ctx, tarFile, dir, func(p *placer, h *tar.Header, content io.Reader) error {
		existing, err := p.root.lookUp(h.Name)
		switch {
		case err == nil:
			defer existing.close()
			if held[h.Name] {
				return requireSame(p.root, existing, h, content)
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
		if err = p.create(h, content); !errors.Is(err, fs.ErrExist) {
			added = append(added, h.Name)
		}
		return err
	})
	return func() error { return removeAdded(dir, added) }, err
}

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
	for in := tar.NewReader(f); ; {
		h, err := in.Next()
		if errors.Is(err, io.EOF) {
			return held, nil
		} else if err != nil {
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

func requireSame(root, existing node, h *tar.Header, content io.Reader) error {
	same := tarTypes[existing.kind()] == h.Typeflag && int64(existing.stat.Mode&^unix.S_IFMT) == h.Mode
	var err error
	switch {
	case h.Typeflag == tar.TypeLink:
		var first node
		if first, err = root.lookUp(h.Linkname); err == nil {
			same = first.stat.Ino == existing.stat.Ino
			first.close()
		}
	case h.Typeflag == tar.TypeReg && same:
		same, err = sameContent(existing, h, content)
	}
	if err == nil && !same {
		err = &ConflictError{h.Name}
	}
	return err
}

// sameContent may say no for equal files with different holes, which costs a cold start at worst.
func sameContent(existing node, h *tar.Header, content io.Reader) (bool, error) {
	f, err := os.Open(existing.path())
	if err != nil {
		return false, err
	}
	defer f.Close()
	l, err := findLayout(f, existing.stat.Size)
	if err != nil {
		return false, err
	}
	found := &tar.Header{PAXRecords: map[string]string{}}
	if err := l.record(found); err != nil || found.Size != h.Size || found.PAXRecords[layoutRecord] != h.PAXRecords[layoutRecord] {
		return false, err
	}
	ours, theirs := sha256.New(), sha256.New()
	for _, e := range l.Extents {
		if _, err := io.Copy(theirs, io.NewSectionReader(f, e.Offset, e.Length)); err != nil {
			return false, err
		}
	}
	_, err = io.Copy(ours, content)
	return bytes.Equal(ours.Sum(nil), theirs.Sum(nil)), err
}
