package runc

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/rekindle-dev/rekindle/internal/disk"
	"github.com/rekindle-dev/rekindle/plugin/container/kernel"
)

// Exec runs argv in the container with the user, limits and privileges of its init, and discards
// the output. When ctx ends, so does the command.
func (c Container) Exec(ctx context.Context, argv []string) error {
	return c.exec(ctx, argv, nil, func(*exec.Cmd) {})
}

func (c Container) exec(ctx context.Context, argv, flags []string, connect func(*exec.Cmd)) error {
	spec, err := c.Spec()
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp(c.Bundle, "rekindle-exec-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	spec.Process.Args = argv
	spec.Process.Terminal = false
	spec.Process.ConsoleSize = nil
	process := filepath.Join(dir, "process.json")
	if err := disk.Write(process, spec.Process); err != nil {
		return err
	}
	log := filepath.Join(dir, runcLog)
	cmd := c.command(slices.Concat(logTo(log), []string{"exec", "--process", process}, flags, []string{c.ID})...)
	connect(cmd)
	if err := cmd.Start(); err != nil {
		return err
	}
	err = waitUntil(ctx, cmd)
	if ctx.Err() != nil {
		return fmt.Errorf("the command did not finish: %w", ctx.Err())
	}
	if err != nil {
		logged, _ := os.ReadFile(log) // empty if the command itself failed
		return failure("exec", err, logged)
	}
	return nil
}

// cleanupGrace is how long runc gets to clean up after what it started has been killed.
const cleanupGrace = 3 * time.Second

// waitUntil waits for runc. Once ctx has ended it kills what runc started, which lets runc clean up, and in the end runc itself.
func waitUntil(ctx context.Context, cmd *exec.Cmd) error {
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	select {
	case err := <-exited:
		return err
	case <-ctx.Done():
	}
	giveUp := time.AfterFunc(cleanupGrace, func() { _ = cmd.Process.Kill() })
	defer giveUp.Stop()
	for {
		killChildren(kernel.ProcessOf(cmd.Process.Pid))
		select {
		case err := <-exited:
			return err
		case <-time.After(cleanupGrace / 30):
		}
	}
}

func killChildren(runc kernel.Process) {
	for _, pid := range runc.Children() {
		_ = syscall.Kill(-pid, syscall.SIGKILL)
		_ = syscall.Kill(pid, syscall.SIGKILL)
	}
}
