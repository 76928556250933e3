package disk

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// WriteLocked is Write for a record that is locked from the moment that it appears.
func WriteLocked[T any](path string, record T) (*os.File, error) {
	unpublished := path + ".new"
	if err := Write(unpublished, record); err != nil {
		return nil, err
	}
	lock, err := Lock(unpublished)
	if err != nil {
		return nil, err
	}
	if err := os.Rename(unpublished, path); err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return lock, nil
}

// Locked reports whether someone holds the lock on path.
func Locked(path string) (bool, error) {
	f, err := os.Open(path)
	if err != nil {
		return false, err
	}
	defer f.Close()
	if err = unix.Flock(int(f.Fd()), unix.LOCK_SH|unix.LOCK_NB); errors.Is(err, unix.EWOULDBLOCK) {
		return true, nil
	}
	return false, err
}

// Names lists a directory. One that does not exist yet is empty.
func Names(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names, err
}
