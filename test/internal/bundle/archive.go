package bundle

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"time"
)

// writeTar archives dir under the name top. It holds no times or owners, so equal content gives equal bytes.
func writeTar(w io.Writer, dir, top string) error {
	archive := tar.NewWriter(w)
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || path.Join(top, name) == "." {
			return err
		}
		header := &tar.Header{Name: path.Join(top, name), Mode: 0o755, ModTime: time.Unix(1_000_000_000, 0)}
		var content []byte
		switch info, infoErr := entry.Info(); {
		case infoErr != nil:
			err = infoErr
		case entry.IsDir():
			header.Typeflag = tar.TypeDir
			header.Name += "/"
		case entry.Type() == fs.ModeSymlink:
			header.Typeflag = tar.TypeSymlink
			header.Linkname, err = os.Readlink(filepath.Join(dir, name))
		default:
			content, err = os.ReadFile(filepath.Join(dir, name))
			header.Size = int64(len(content))
			if info.Mode()&0o100 == 0 {
				header.Mode = 0o644
			}
		}
		err = errors.Join(err, archive.WriteHeader(header))
		if err == nil {
			_, err = archive.Write(content)
		}
		return err
	})
	return errors.Join(err, archive.Close())
}

// saveTar compresses unless the file's name ends in .tar.
func saveTar(file, dir, top string) error {
	f, err := os.Create(file)
	if err != nil {
		return err
	}
	if filepath.Ext(file) == ".tar" {
		return errors.Join(writeTar(f, dir, top), f.Close())
	}
	compressed := gzip.NewWriter(f)
	return errors.Join(writeTar(compressed, dir, top), compressed.Close(), f.Close())
}
