package lane

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"os/signal"

	"github.com/rekindle-dev/rekindle/test/internal/cache"
	"github.com/rekindle-dev/rekindle/test/internal/machine"
	"github.com/rekindle-dev/rekindle/test/internal/progress"
)

// standingKind is that of the one environment which outlives its command.
const standingKind = "standing"

// Up starts the standing environment, or brings it up to date with the checkout.
func Up(ctx context.Context, request Request) (err error) {
	if err := checkHost(); err != nil {
		return err
	}
	ctx, cancel := signal.NotifyContext(ctx, endingSignals...)
	defer cancel()
	defer func() { err = unlessInterrupted(ctx, err) }()
	unlock, err := cache.Lock(ctx, standingKind)
	if err != nil {
		return err
	}
	defer unlock()

	m, found, err := machine.Find(ctx, standingKind)
	if err != nil {
		return err
	}
	if found && Of(m) == request.Lane {
		return equip(ctx, m, request)
	}
	if found {
		progress.Say("replacing the running environment, which is not a %s", request.Lane)
		if err := m.Stop(); err != nil {
			return err
		}
	}
	started, err := machine.Start(ctx, standingKind)
	if err != nil {
		return err
	}
	if err := equip(ctx, started.Machine, request); err != nil {
		return errors.Join(err, started.Close())
	}
	return started.Detach()
}

// Down removes the standing environment, if there is one.
func Down(ctx context.Context) error {
	if err := checkHost(); err != nil {
		return err
	}
	m, found, err := machine.Find(ctx, standingKind)
	if err != nil || !found {
		return err
	}
	return m.Stop()
}

// Standing returns the environment that Up left.
func Standing(ctx context.Context) (machine.Machine, error) {
	if err := checkHost(); err != nil {
		return machine.Machine{}, err
	}
	m, found, err := machine.Find(ctx, standingKind)
	if err == nil && !found {
		err = errors.New("no environment is up: run make cluster-up")
	}
	return m, err
}

// Exec runs a command in the standing environment, and returns its exit code.
func Exec(ctx context.Context, args []string) (int, error) {
	m, err := Standing(ctx)
	if err != nil {
		return 0, err
	}
	if Of(m) == "" {
		return 0, errors.New("the environment is still starting")
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, endingSignals...)
	// env looks the program up inside, on the PATH that holds there.
	cmd := exec.CommandContext(ctx, "env", append([]string{"--"}, args...)...)
	if err := enterAttached(m, cmd); err != nil {
		return 0, err
	}
	go func() {
		for received := range signals {
			_ = cmd.Process.Signal(received)
		}
	}()
	return exitCode(cmd)
}
