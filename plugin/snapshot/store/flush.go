package store

import (
	"errors"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"
)

func flush(paths ...string) error {
	for _, path := range paths {
		f, err := os.Open(path)
		if err != nil {
			return err
		}
		if err := errors.Join(f.Sync(), f.Close()); err != nil {
			return err
		}
	}
	return nil
}

// openedFiles hear of each write to the disk that fails from then on.
type openedFiles []*os.File

// openFiles opens those that are larger than a size.
func openFiles(dir Dir, largerThan int64) (files openedFiles, err error) {
	err = filepath.WalkDir(string(dir), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		if info, err := entry.Info(); err != nil || info.Size() <= largerThan {
			return err
		}
		f, err := os.Open(path)
		if err == nil {
			files = append(files, f)
		}
		return err
	})
	if err != nil {
		files.close()
		return nil, err
	}
	return files, nil
}

func (files openedFiles) close() {
	for _, f := range files {
		f.Close()
	}
}

// flushInBackground closes the files when it is done.
func (files openedFiles) flushInBackground(onFailure func()) (wait func() error) {
	wait = sync.OnceValue(func() error {
		defer files.close()
		for _, f := range files {
			if err := f.Sync(); err != nil {
				onFailure()
				return err
			}
		}
		return nil
	})
	go func() { _ = wait() }() // every later call returns the same
	return wait
}

// writeFailure waits for nothing: the range is past the end, and the kernel reports on the whole file.
func (files openedFiles) writeFailure() (err error) {
	for _, f := range files {
		err = errors.Join(err, unix.SyncFileRange(int(f.Fd()), math.MaxInt64/2, 1, unix.SYNC_FILE_RANGE_WAIT_BEFORE))
	}
	return err
}
