package image

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"go/build"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"github.com/rekindle-dev/rekindle/test/internal/checkout"
)

// topLayer returns what the recipe takes from the checkout. It holds no times
// or owners, so the image's digest changes only when the content does.
func (r recipe) topLayer(ctx context.Context) (blob, error) {
	root, err := checkout.Root()
	if err != nil {
		return blob{}, err
	}
	var content bytes.Buffer
	layer := tar.NewWriter(&content)
	if err := layer.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: "tmp/", Mode: 0o1777}); err != nil {
		return blob{}, err
	}
	if r.app != "" {
		if err := addApp(layer, filepath.Join(root, r.app)); err != nil {
			return blob{}, err
		}
	}
	if r.programs != "" {
		if err := addPrograms(ctx, layer, root, r.programs); err != nil {
			return blob{}, err
		}
	}
	if r.extra != nil {
		if err := r.extra(ctx, layer); err != nil {
			return blob{}, err
		}
	}
	if err := layer.Close(); err != nil {
		return blob{}, err
	}
	return blobOf(content.Bytes()), nil
}

func addApp(layer *tar.Writer, dir string) error {
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.Name() == "__pycache__":
			return fs.SkipDir
		case entry.IsDir():
			return layer.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: path.Join("app", name) + "/", Mode: 0o755})
		default:
			return addFile(layer, path.Join("app", name), filepath.Join(dir, name))
		}
	})
}

func addPrograms(ctx context.Context, layer *tar.Writer, root, pattern string) error {
	folders, err := fs.Glob(os.DirFS(root), pattern)
	if err != nil {
		return err
	}
	var mains []string
	for _, folder := range folders {
		// A package that does not parse still has a name, and then the build says what is wrong.
		if pkg, _ := build.ImportDir(filepath.Join(root, folder), 0); pkg.IsCommand() {
			mains = append(mains, "./"+folder)
		}
	}
	if len(mains) == 0 {
		return nil
	}
	return checkout.Build(ctx, "workloads", checkout.Target{Packages: mains}, func(dir string) error {
		for _, folder := range mains {
			program := path.Base(folder)
			if err := addFile(layer, "usr/local/bin/"+program, filepath.Join(dir, program)); err != nil {
				return err
			}
		}
		return nil
	})
}

func addFile(layer *tar.Writer, name, source string) error {
	info, err := os.Stat(source)
	if err != nil {
		return err
	}
	content, err := os.ReadFile(source)
	if err != nil {
		return err
	}
	header := &tar.Header{Name: name, Size: int64(len(content)), Mode: 0o644}
	if info.Mode()&0o100 != 0 {
		header.Mode = 0o755
	}
	if err := layer.WriteHeader(header); err != nil {
		return err
	}
	_, err = layer.Write(content)
	return err
}
