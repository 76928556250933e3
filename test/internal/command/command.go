// Package command runs the programs that set-up needs.
package command

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

// New returns a command that ends with ctx, and takes its children along.
func New(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd
}

// Output runs cmd and returns its trimmed output. An error holds all that it printed.
func Output(cmd *exec.Cmd) (string, error) {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil {
		printed := strings.TrimSpace(stdout.String() + stderr.String())
		return "", fmt.Errorf("%s: %w\n%s", filepath.Base(cmd.Path), err, printed)
	}
	return strings.TrimSpace(stdout.String()), nil
}

// Run is Output for a command whose output matters only when it fails.
func Run(cmd *exec.Cmd) error {
	_, err := Output(cmd)
	return err
}
