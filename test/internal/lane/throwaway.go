package lane

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/rekindle-dev/rekindle/test/internal/machine"
	"github.com/rekindle-dev/rekindle/test/internal/node"
	"github.com/rekindle-dev/rekindle/test/internal/progress"
)

var endingSignals = []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP}

// ErrInterrupted means that a signal, or the death of the parent, ended the work.
var ErrInterrupted = errors.New("interrupted")

// Rerun runs this program again, with the same arguments, inside a new
// environment. It removes the environment and returns the exit code.
func Rerun(request Request) (code int, err error) {
	if err := checkHost(); err != nil {
		return 0, err
	}
	ctx, cancel := signal.NotifyContext(context.Background(), endingSignals...)
	defer cancel()
	go cancelWhenOrphaned(ctx, cancel)

	defer func() { err = unlessInterrupted(ctx, err) }()
	m, err := startNode(ctx, string(request.Lane), member{number: node.First}, request)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, m.Close()) }()
	if request.ExtraNodes > 0 {
		second, err := startNode(ctx, string(request.Lane)+"2", member{number: node.First + 1, first: m.Machine}, request)
		if err != nil {
			return 0, err
		}
		defer second.Close()
		if err := os.Symlink(second.Dir, m.Neighbour()); err != nil {
			return 0, err
		}
	}
	code, err = runSelf(ctx, m.Machine)
	if code != 0 && ctx.Err() == nil {
		progress.Say("%s", keepLogs(m.Machine, request.Lane))
	}
	return code, err
}

func runSelf(ctx context.Context, m machine.Machine) (int, error) {
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	// Temporary files go with the environment, however the program ends.
	const tmp = "/var/lib/tmp"
	if err := os.Mkdir(filepath.Join(m.Dir, tmp), 0o755); err != nil {
		return 0, err
	}
	cmd := exec.CommandContext(ctx, self, os.Args[1:]...)
	if err := enterAttached(m, cmd, "TMPDIR="+tmp); err != nil {
		return 0, err
	}
	return exitCode(cmd)
}

// unlessInterrupted hides the failures that an interruption causes.
func unlessInterrupted(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ErrInterrupted
	}
	return err
}

// cancelWhenOrphaned notices the end of "go test" or "go run", which do not pass
// on what killed them. It polls, as a parent-death signal is tied to threads.
func cancelWhenOrphaned(ctx context.Context, cancel func()) {
	parent := os.Getppid()
	for ticks := time.Tick(250 * time.Millisecond); os.Getppid() == parent; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
	}
	cancel()
}
