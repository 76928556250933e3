package disk

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// Replace puts what fill writes at path, and waits for the disk. Only its owner can read the file, unless fill changes that.
func Replace(path string, fill func(*os.File) error) error {
	err := replace(path, func(f *os.File) error {
		if err := fill(f); err != nil {
			return err
		}
		return f.Sync()
	})
	if err != nil {
		return err
	}
	return Sync(filepath.Dir(path))
}

// ReplaceLink is [Replace] for a symbolic link.
func ReplaceLink(path, target string) error {
	staged := beside(path)
	if err := os.Symlink(target, staged); err != nil {
		return err
	}
	if err := os.Rename(staged, path); err != nil {
		return errors.Join(err, os.Remove(staged))
	}
	return Sync(filepath.Dir(path))
}

// replace lets readers see the old file or the new one, and never a part of either.
func replace(path string, fill func(*os.File) error) error {
	f, err := os.OpenFile(beside(path), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return fmt.Errorf("write %q: %w", path, errors.Unwrap(err))
	}
	err = fill(f)
	err = errors.Join(err, f.Close())
	if err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(f.Name()))
	}
	return nil
}

func beside(path string) string { return filepath.Join(filepath.Dir(path), ".rekindle-"+rand.Text()) }

// Sync waits until the files and directories are on the disk.
func Sync(paths ...string) error {
	for _, path := range paths {
		f, err := os.Open(path)
		if err != nil {
			return err
		}
		err = f.Sync()
		f.Close()
		if err != nil {
			return err
		}
	}
	return nil
}
