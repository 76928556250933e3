// Package service runs the daemons of the environment that this process is in.
package service

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/rekindle-dev/rekindle/test/internal/machine"
	"github.com/rekindle-dev/rekindle/test/internal/supervisor"
	"github.com/rekindle-dev/rekindle/test/testenv/wait"
)

const (
	readyTimeout = 2 * time.Minute
	tailLines    = 20
)

// A Name is that of both a daemon and its program.
type Name string

// Client returns the way to give the supervisor orders about the service.
func (n Name) Client() supervisor.Client {
	return supervisor.Client{Socket: machine.ControlSocket, Service: string(n)}
}

// Define tells the supervisor how to run the service. It gets none of the
// caller's environment, so no proxy settings.
func (n Name) Define(ctx context.Context, args ...string) error {
	return n.DefineWith(ctx, nil, args...)
}

// DefineWith is Define for a service that needs variables.
func (n Name) DefineWith(ctx context.Context, env []string, args ...string) error {
	m, _ := machine.Current()
	return n.DefineCommand(ctx, env, append([]string{m.Bin(string(n))}, args...))
}

// DefineCommand is DefineWith for a program that is not the machine's own of that name.
func (n Name) DefineCommand(ctx context.Context, env, command []string) error {
	m, _ := machine.Current()
	return n.Client().Define(ctx, supervisor.Spec{
		Args: command,
		Env:  append(env, "PATH="+searchPath(m)),
		Log:  m.Log(string(n)),
	})
}

// searchPath leaves out any CRIU of the host's, on which containerd would offer
// a checkpoint and restore of its own.
func searchPath(m machine.Machine) string {
	dirs := slices.DeleteFunc([]string{"/usr/sbin", "/usr/bin", "/sbin", "/bin"}, func(dir string) bool {
		_, err := os.Stat(filepath.Join(dir, "criu"))
		return err == nil
	})
	return strings.Join(append([]string{m.Bin("")}, dirs...), ":")
}

// Log returns all that the service has printed, in this run and earlier ones.
func (n Name) Log() (string, error) {
	m, _ := machine.Current()
	content, err := os.ReadFile(m.Log(string(n)))
	return string(content), err
}

// Await waits until ready passes. If it never does, or the service keeps
// crashing, the error ends with the tail of the service's log.
func (n Name) Await(ctx context.Context, ready func(context.Context) error) error {
	err := wait.For(ctx, readyTimeout, string(n), func(ctx context.Context) error {
		if status, err := n.Client().Status(ctx); err == nil && status.Crashes > 2 {
			return wait.GiveUp(errors.New("it keeps exiting"))
		}
		return ready(ctx)
	})
	if err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	log, _ := n.Log()
	lines := slices.Collect(strings.Lines(log))
	return fmt.Errorf("%w\nits log ends:\n%s", err, strings.Join(lines[max(0, len(lines)-tailLines):], ""))
}
