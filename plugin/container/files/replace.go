package files

import (
	"context"
	"errors"
	"os"
	"path/filepath"
)

// ReplaceVolume is [LayVolume] for a volume that holds only what the image put there, and that no
// other container sees. That content is set aside, beside dir, until undo brings it back.
func ReplaceVolume(ctx context.Context, tarFile, dir string) (undo func() error, err error) {
	aside := dir + ".cold"
	if err := os.Mkdir(aside, 0o700); err != nil {
		return nothingToUndo, err
	}
	if err := moveEntries(dir, aside); err != nil {
		return func() error { return moveEntries(aside, dir) }, err
	}
	_, err = LayVolume(ctx, tarFile, dir, nil)
	undo = func() error {
		err := emptyDir(dir)
		return errors.Join(err, moveEntries(aside, dir))
	}
	return undo, err
}

func moveEntries(from, to string) error {
	entries, err := os.ReadDir(from)
	for _, entry := range entries {
		err = errors.Join(err, os.Rename(filepath.Join(from, entry.Name()), filepath.Join(to, entry.Name())))
	}
	return err
}
