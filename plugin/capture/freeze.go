package capture

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/rekindle-dev/rekindle/internal/disk"
	"github.com/rekindle-dev/rekindle/plugin/container/record"
	"github.com/rekindle-dev/rekindle/plugin/container/runc"
)

// whileFrozen runs work with the container frozen. The freeze is on record first, so that the next
// daemon thaws it. work passes the record's lock to any process that must end before that.
func (j *job) whileFrozen(work func(lock *os.File) error) (freeze time.Duration, err error) {
	container := j.Result.Runc
	lock, err := disk.WriteLocked(j.dir.FreezeRecord(), container)
	if err != nil {
		return 0, err
	}
	defer lock.Close()
	began := time.Now()
	defer func() {
		err = errors.Join(err, thaw(j.dir, container))
		freeze = time.Since(began)
	}()
	if err := container.Pause(lock); err != nil {
		return 0, err
	}
	return 0, work(lock)
}

func thaw(dir record.Dir, container runc.Container) (err error) {
	const tries, pause = 10, 200 * time.Millisecond
	for range tries {
		if err = container.Thaw(); err == nil {
			return os.RemoveAll(dir.FreezeRecord())
		}
		time.Sleep(pause)
	}
	return fmt.Errorf("thaw the container: %w", err)
}

// Recover thaws what an earlier daemon left frozen, once its CRIU has ended, and removes its drafts.
// It is called once.
func (c *Capturer) Recover() error {
	defer func() { <-c.turn }()
	return errors.Join(ThawAll(c.state), c.store.DiscardDrafts())
}

// ThawAll thaws every container that is frozen for a capture, once its CRIU has ended.
func ThawAll(state record.Root) error {
	ids, err := state.Containers()
	for _, id := range ids {
		if thawErr := thawAbandoned(state.Container(id)); !errors.Is(thawErr, fs.ErrNotExist) {
			err = errors.Join(err, thawErr)
		}
	}
	return err
}

func thawAbandoned(dir record.Dir) error {
	lock, err := disk.Lock(dir.FreezeRecord())
	if err != nil {
		return err
	}
	defer lock.Close()
	container, err := disk.Read[runc.Container](dir.FreezeRecord())
	if err != nil {
		return err
	}
	return thaw(dir, container)
}
