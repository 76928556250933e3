package hooks

import (
	"context"
	"fmt"
	"path"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

const (
	maxPathBytes = 4096
	// fileCallTimeout bounds RemoveFile on a mount that has stopped answering.
	fileCallTimeout = 5 * time.Second
)

// File is a path in the container, used with the rights of the container's user. A probe passes
// when it leads to a regular file. An action creates an empty file, or leaves be a regular file
// that is already there.
type File struct {
	Path string `json:"path"`
}

func (f *File) normalize(field string) error {
	field += ".path"
	clean := path.Clean(f.Path)
	switch {
	case f.Path == "":
		return invalid(field, "is missing; give an absolute path, such as /tmp/ready")
	case len(f.Path) > maxPathBytes:
		return invalid(field, "is %d bytes long; use at most %d", len(f.Path), maxPathBytes)
	case !isPlainText(f.Path):
		return invalid(field, "%.128q holds a control character or invalid UTF-8; remove it", f.Path)
	case !path.IsAbs(f.Path):
		return invalid(field, "%.128q is relative; start it with /", f.Path)
	case clean == "/":
		return invalid(field, "is the root directory; name a file, such as /tmp/ready")
	case clean != f.Path:
		return invalid(field, "%.128q is not a clean path; write %.128q", f.Path, clean)
	}
	return nil
}

func isPlainText(s string) bool {
	return utf8.ValidString(s) && !strings.ContainsFunc(s, unicode.IsControl)
}

func (f *File) probe(ctx context.Context, c *container) error {
	return f.use(ctx, c, "find", func(root rootFS) error { return root.requireRegular(f.Path, 0) })
}

func (f *File) notify(ctx context.Context, c *container, _ Event) error {
	return f.use(ctx, c, "create", func(root rootFS) error { return root.create(f.Path) })
}

func (f *File) use(ctx context.Context, c *container, verb string, fn func(rootFS) error) error {
	if err := c.inRootFS(ctx, fn); err != nil {
		return fmt.Errorf("%s file %.128q: %w", verb, f.Path, err)
	}
	return nil
}

// RemoveFile removes a file in the container, with the rights of its user. A missing file is no
// error, and a final symlink is removed rather than followed.
func RemoveFile(t Target, path string) error {
	file := File{Path: path}
	if err := file.normalize("file"); err != nil {
		return err
	}
	c, err := openContainer(t)
	if err != nil {
		return err
	}
	defer c.close()
	ctx, cancel := context.WithTimeout(context.Background(), fileCallTimeout)
	defer cancel()
	return file.use(ctx, c, "remove", func(root rootFS) error { return root.remove(path) })
}
