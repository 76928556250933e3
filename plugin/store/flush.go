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

// largeFiles are those that take the disk long, and that a restore does not checksum.
type largeFiles []*os.File

func openLargeFiles(dir Dir) (large largeFiles, err error) {
	err = filepath.WalkDir(string(dir), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		if info, err := entry.Info(); err != nil || info.Size() <= alwaysRead {
			return err
		}
		f, err := os.Open(path)
		if err == nil {
			large = append(large, f)
		}
		return err
	})
	if err != nil {
		large.close()
		return nil, err
	}
	return large, nil
}

func (large largeFiles) close() {
	for _, f := range large {
		f.Close()
	}
}

// flushInBackground closes the files when it is done.
func (large largeFiles) flushInBackground(onFailure func()) (wait func() error) {
	wait = sync.OnceValue(func() error {
		defer large.close()
		for _, f := range large {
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
func (large largeFiles) writeFailure() (err error) {
	for _, f := range large {
		err = errors.Join(err, unix.SyncFileRange(int(f.Fd()), math.MaxInt64/2, 1, unix.SYNC_FILE_RANGE_WAIT_BEFORE))
	}
	return err
}
