package cache

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/test/internal/progress"
	"github.com/rekindle-dev/rekindle/test/testenv/wait"
)

// Lock takes a lock that every user of this cache shares.
func Lock(ctx context.Context, name string) (unlock func(), err error) {
	dir, err := Dir("locks")
	if err != nil {
		return nil, err
	}
	file, err := os.OpenFile(filepath.Join(dir, name), os.O_CREATE|os.O_RDWR, 0o644)
	if err != nil {
		return nil, err
	}
	defer progress.IfSlow("waiting for another run's lock on " + name)()
	// Polling, because a blocking flock cannot be cancelled.
	err = wait.For(ctx, time.Hour, "the lock on "+name, func(context.Context) error {
		err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB)
		if err != nil && !errors.Is(err, unix.EWOULDBLOCK) {
			return wait.GiveUp(err)
		}
		return err
	})
	if err != nil {
		file.Close()
		return nil, err
	}
	return func() { file.Close() }, nil
}
