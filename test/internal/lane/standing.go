package lane

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"

	"github.com/rekindle-dev/rekindle/test/internal/cache"
	"github.com/rekindle-dev/rekindle/test/internal/machine"
	"github.com/rekindle-dev/rekindle/test/internal/node"
	"github.com/rekindle-dev/rekindle/test/internal/progress"
)

// standingKind is that of the one environment which outlives its command.
const standingKind = "standing"

func standingKindOf(n node.Number) string {
	if n == node.First {
		return standingKind
	}
	return fmt.Sprint(standingKind, n)
}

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

	first, found, err := machine.Find(ctx, standingKind)
	if err != nil {
		return err
	}
	keep := request.lastNode()
	if !found || Of(first) != request.Lane {
		keep = 0
		if found {
			progress.Say("replacing the running environment, which is not a %s", request.Lane)
		}
	}
	if err := stopNodesAfter(ctx, keep); err != nil {
		return err
	}
	first, err = upNode(ctx, member{number: node.First}, request)
	if err != nil {
		return err
	}
	for n := node.First + 1; n <= request.lastNode(); n++ {
		if _, err := upNode(ctx, member{number: n, first: first}, request); err != nil {
			return fmt.Errorf("%s: %w", n.Name(), err)
		}
	}
	return nil
}

// upNode finds or starts the member's machine, and equips it.
func upNode(ctx context.Context, m member, request Request) (machine.Machine, error) {
	running, found, err := machine.Find(ctx, standingKindOf(m.number))
	if err != nil {
		return running, err
	}
	if found && Of(running) != "" {
		m.Machine = running
		return running, equip(ctx, m, request)
	}
	if found {
		if err := running.Stop(); err != nil {
			return running, err
		}
	}
	started, err := startNode(ctx, standingKindOf(m.number), m, request)
	if err != nil {
		return running, err
	}
	return started.Machine, started.Detach()
}

// Down removes the standing environment, if there is one.
func Down(ctx context.Context) error {
	if err := checkHost(); err != nil {
		return err
	}
	return stopNodesAfter(ctx, 0)
}

func stopNodesAfter(ctx context.Context, last node.Number) (failures error) {
	for n := node.Last; n > last; n-- {
		m, found, err := machine.Find(ctx, standingKindOf(n))
		if found {
			err = m.Stop()
		}
		failures = errors.Join(failures, err)
	}
	return failures
}

// Standing returns a node of the environment that Up left.
func Standing(ctx context.Context, n node.Number) (machine.Machine, error) {
	if err := checkHost(); err != nil {
		return machine.Machine{}, err
	}
	m, found, err := machine.Find(ctx, standingKindOf(n))
	switch {
	case err != nil || found:
		return m, err
	case n == node.First:
		return m, errors.New("no environment is up: run make cluster-up")
	default:
		return m, fmt.Errorf("%s is not up: run make cluster-up NODES=%d", n.Name(), n)
	}
}

// Exec runs a command on a node of the standing environment, and returns its exit code.
func Exec(ctx context.Context, n node.Number, args []string) (int, error) {
	m, err := Standing(ctx, n)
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
