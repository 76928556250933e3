package machine

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/rekindle-dev/rekindle/test/internal/cache"
	"github.com/rekindle-dev/rekindle/test/testenv/wait"
)

const machinesFolder = "environments"

// Find returns the running machine of a kind, after sweeping away the dead ones.
func Find(ctx context.Context, kind string) (m Machine, found bool, err error) {
	parent, err := cache.Dir(machinesFolder)
	if err != nil {
		return m, false, err
	}
	unlock, err := cache.Lock(ctx, machinesFolder)
	if err != nil {
		return m, false, err
	}
	defer unlock()
	if err := sweep(parent); err != nil {
		return m, false, err
	}
	entries, err := os.ReadDir(parent)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), kind+"-") {
			return Machine{Dir: filepath.Join(parent, entry.Name())}, true, nil
		}
	}
	return m, false, err
}

// Stop ends a machine that Find returned, and waits until nothing is left of it.
func (m Machine) Stop() error {
	pids, err := m.pids()
	if err != nil {
		return err
	}
	if err := syscall.Kill(pids.Keeper, syscall.SIGTERM); err != nil {
		return fmt.Errorf("ending the keeper: %w", err)
	}
	return m.destroyOnceUnlocked(syscall.LOCK_EX)
}

func sweep(parent string) error {
	entries, err := os.ReadDir(parent)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		m := Machine{Dir: filepath.Join(parent, entry.Name())}
		if err := m.destroyOnceUnlocked(syscall.LOCK_EX | syscall.LOCK_NB); err != nil && !errors.Is(err, syscall.EWOULDBLOCK) {
			return fmt.Errorf("sweeping %s: %w", m.Dir, err)
		}
	}
	return nil
}

func (m Machine) destroyOnceUnlocked(how int) error {
	lock, err := m.lock(how)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer lock.Close()
	return m.destroy()
}

func (m Machine) lock(how int) (*os.File, error) {
	dir, err := os.Open(m.Dir)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(dir.Fd()), how); err != nil {
		dir.Close()
		return nil, err
	}
	return dir, nil
}

// destroy removes the directory last, for it is the only record of the cgroup.
// It runs outside, where nothing is mounted below the directory.
func (m Machine) destroy() error {
	if err := m.removeCgroup(); err != nil {
		return err
	}
	return os.RemoveAll(m.Dir)
}

func (m Machine) removeCgroup() error {
	return wait.For(context.Background(), time.Minute, "the pods' processes to end", func(context.Context) error {
		return m.Cgroup().Remove()
	})
}
