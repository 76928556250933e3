package machine

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/rekindle-dev/rekindle/test/internal/cache"
)

// readyWord is all that the keeper and the init report if nothing went wrong.
const readyWord = "ready"

// Started is a machine that lasts only as long as this process, unless it is detached.
type Started struct {
	Machine
	keeper *exec.Cmd
	// lifeline is a pipe to the keeper, which the kernel closes if we die.
	lifeline io.WriteCloser
}

// Start makes a new machine, after sweeping away those of killed runs. Find
// knows it by its kind.
func Start(ctx context.Context, kind string) (*Started, error) {
	m, lock, err := reserve(ctx, kind)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	started, err := m.startKeeper(lock)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("making the namespaces: %w", err), m.destroy())
	}
	return started, nil
}

// reserve makes a work directory and locks it before any sweep can see it.
func reserve(ctx context.Context, kind string) (Machine, *os.File, error) {
	parent, err := cache.Dir(machinesFolder)
	if err != nil {
		return Machine{}, nil, err
	}
	if err := checkVisible(parent); err != nil {
		return Machine{}, nil, err
	}
	unlock, err := cache.Lock(ctx, machinesFolder)
	if err != nil {
		return Machine{}, nil, err
	}
	defer unlock()
	if err := sweep(parent); err != nil {
		return Machine{}, nil, err
	}
	m := Machine{Dir: filepath.Join(parent, kind+"-"+strings.ToLower(rand.Text()[:8]))}
	for _, dir := range []string{m.Dir, m.Bin(""), m.Logs()} {
		if err := os.Mkdir(dir, 0o700); err != nil {
			return Machine{}, nil, err
		}
	}
	lock, err := m.lock(syscall.LOCK_EX)
	return m, lock, err
}

func (m Machine) startKeeper(lock *os.File) (*Started, error) {
	output, err := os.Create(m.Log("supervisor"))
	if err != nil {
		return nil, err
	}
	defer output.Close()
	reports, reporter, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer reports.Close()
	defer reporter.Close()

	keeper := m.roleCommand(keeperRole, reporter, lock)
	keeper.Stdout, keeper.Stderr = output, output
	// In a session of its own, Ctrl-C does not cut its clean-up short.
	keeper.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	lifeline, err := keeper.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := keeper.Start(); err != nil {
		return nil, err
	}
	reporter.Close()

	if report, err := io.ReadAll(reports); err != nil || string(report) != readyWord {
		lifeline.Close()
		return nil, errors.Join(errors.New(string(report)), err, keeper.Wait())
	}
	return &Started{Machine: m, keeper: keeper, lifeline: lifeline}, nil
}

// Detach lets the machine outlive this process.
func (s *Started) Detach() error {
	_, err := s.lifeline.Write([]byte{0})
	return err
}

// Close ends a machine that was not detached, and waits until nothing is left of it.
func (s *Started) Close() error {
	s.lifeline.Close()
	if s.keeper.Wait() != nil {
		return s.destroy()
	}
	return nil
}
