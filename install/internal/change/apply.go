package change

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/aymanbagabas/go-udiff"

	"github.com/rekindle-dev/rekindle/internal/disk"
)

// Diff shows what applying the set would change. It is empty if that is nothing.
func (s *Set) Diff() string {
	var diff strings.Builder
	for _, c := range s.pending() {
		before, err := s.Original(c.path)
		switch {
		case c.source != "":
			fmt.Fprintf(&diff, "copy %s\n", c.path)
		case c.target != "":
			fmt.Fprintf(&diff, "link %s to %s\n", c.path, c.target)
		case c.removes():
			fmt.Fprintf(&diff, "remove %s\n", c.path)
		case err != nil:
			diff.WriteString(udiff.Unified(os.DevNull, c.path, "", string(c.text)))
		default:
			diff.WriteString(udiff.Unified(c.path, c.path, string(before), string(c.text)))
		}
	}
	return diff.String()
}

// Applied records changes that have been made, so that they can be undone.
type Applied struct {
	// Paths are those that have changed.
	Paths   []string
	files   *Set
	inverse []change
	newDirs []string
}

// Apply makes the changes of sets that share a root, in order. Each is a rename that survives a power cut.
// After an error no change is left.
func Apply(sets ...*Set) (*Applied, error) {
	a := &Applied{files: sets[0]}
	for _, s := range sets {
		a.newDirs = append(a.newDirs, s.NewDirs()...)
		for _, c := range s.pending() {
			inverse, err := s.inverse(c)
			if err == nil {
				err = s.make(c)
			}
			if err != nil {
				return nil, errors.Join(fmt.Errorf("change %s: %w", c.path, err), a.Undo())
			}
			a.Paths = append(a.Paths, c.path)
			a.inverse = append(a.inverse, inverse...)
		}
	}
	return a, nil
}

// inverse returns the change that undoes c. A damaged copy is not worth putting back.
func (s *Set) inverse(c change) ([]change, error) {
	if target := s.Target(c.path); target != "" && c.text == nil {
		return []change{{path: c.path, target: target}}, nil
	}
	info, err := os.Stat(s.Resolve(c.path))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return []change{{path: c.path}}, nil
	case err != nil || c.source != "":
		return nil, err
	}
	text, err := s.Original(c.path)
	return []change{{path: c.path, text: append([]byte{}, text...), mode: info.Mode().Perm()}}, err
}

// Undo puts back what was there before.
func (a *Applied) Undo() (err error) {
	for _, c := range slices.Backward(a.inverse) {
		err = errors.Join(err, a.files.make(c))
	}
	a.files.RemoveEmpty(a.newDirs)
	return err
}

// RemoveEmpty removes at once those of the directories that nobody else has put anything into.
func (s *Set) RemoveEmpty(dirs []string) {
	for _, dir := range slices.Backward(slices.Sorted(slices.Values(dirs))) {
		_ = syscall.Rmdir(s.resolveDir(dir))
	}
}

func (s *Set) make(c change) error {
	path := s.resolveDir(c.path)
	if c.removes() {
		return os.Remove(path)
	}
	if c.text != nil {
		path = s.Resolve(c.path)
	}
	if err := makeDirs(filepath.Dir(path)); err != nil {
		return err
	}
	if c.target != "" {
		return disk.ReplaceLink(path, c.target)
	}
	return disk.Replace(path, func(f *os.File) error { return c.fill(f, path) })
}

// makeDirs overrides the umask, with which an image's /etc could be closed to all but root.
func makeDirs(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := makeDirs(filepath.Dir(dir)); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	return os.Chmod(dir, 0o755)
}

func (c change) fill(f *os.File, replaced string) error {
	var content io.Reader = bytes.NewReader(c.text)
	if c.source != "" {
		source, err := os.Open(c.source)
		if err != nil {
			return err
		}
		defer source.Close()
		content = source
	}
	if old, err := os.Stat(replaced); err == nil && c.text != nil {
		owner := old.Sys().(*syscall.Stat_t)
		if err := f.Chown(int(owner.Uid), int(owner.Gid)); err != nil {
			return err
		}
		c.mode = old.Mode().Perm()
	}
	if _, err := io.Copy(f, content); err != nil {
		return err
	}
	return f.Chmod(c.mode)
}
