package disk

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// Lock waits for an exclusive lock on path. It lasts until every copy of the file is closed.
func Lock(path string) (*os.File, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(f.Fd()), unix.LOCK_EX); err != nil {
		return nil, errors.Join(fmt.Errorf("lock %s: %w", path, err), f.Close())
	}
	return f, nil
}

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
	err = unix.Flock(int(f.Fd()), unix.LOCK_SH|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return true, nil
	}
	return false, err
}
