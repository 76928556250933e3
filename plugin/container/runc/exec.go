package runc

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/rekindle-dev/rekindle/internal/disk"
)

// Exec runs argv in the container with the user, limits and privileges of its init, and discards
// the output. When ctx ends, so does the command.
func (c Container) Exec(ctx context.Context, argv []string) error {
	spec, err := c.Spec()
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp(c.Bundle, "rekindle-exec-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	process, log := filepath.Join(dir, "process.json"), filepath.Join(dir, runcLog)
	spec.Process.Args, spec.Process.Terminal, spec.Process.ConsoleSize = argv, false, nil
	if err := disk.Write(process, spec.Process); err != nil {
		return err
	}
	err = runUntil(ctx, c.command(append(logTo(log), "exec", "--process", process, c.ID)...))
	if ctx.Err() != nil {
		return fmt.Errorf("the command did not finish: %w", ctx.Err())
	} else if err != nil {
		logged, _ := os.ReadFile(log) // empty if the command itself failed
		return failure("exec", err, logged)
	}
	return nil
}

// runUntil runs cmd. Once ctx has ended it kills the children of cmd, and in the end cmd itself.
func runUntil(ctx context.Context, cmd *exec.Cmd) error {
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	select {
	case err := <-exited:
		return err
	case <-ctx.Done():
	}
	for giveUp := time.After(cleanupGrace); ; {
		killChildren(cmd.Process.Pid)
		select {
		case err := <-exited:
			return err
		case <-giveUp:
			return errors.Join(cmd.Process.Kill(), <-exited)
		case <-time.After(cleanupGrace / 30):
		}
	}
}
