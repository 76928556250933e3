package runc

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/rekindle-dev/rekindle/criu"
	"github.com/rekindle-dev/rekindle/plugin/container/kernel"
)

// RestoreOptions are the inputs of `runc restore`.
type RestoreOptions struct {
	ImageDir, WorkDir, PIDFile, ConsoleSocket string
	// OwnKeyring gives the container a session keyring.
	OwnKeyring bool
	// CRIUVersion may be empty.
	CRIUVersion string
}

// Restore starts the container from CRIU's images, on the caller's own standard streams, and
// returns the PID of its init.
func (c Container) Restore(ctx context.Context, opts RestoreOptions) (int, error) {
	log := filepath.Join(opts.WorkDir, runcLog)
	// Without a subreaper, init passes to the shim when runc exits.
	args := slices.Concat(logTo(log),
		[]string{"restore", "--detach", "--no-subreaper", "--bundle", c.Bundle, "--pid-file", opts.PIDFile},
		criu.RuncFlags(opts.ImageDir, opts.WorkDir))
	if opts.ConsoleSocket != "" {
		args = append(args, "--console-socket", opts.ConsoleSocket)
	}
	cmd := c.command(append(args, c.ID)...)
	cmd.Env = append(cmd.Env, criu.VersionReply(opts.CRIUVersion))
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	// A runc that outlived its caller would go on to make a container that nobody knows of. The
	// signal is tied to the thread that starts it.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
	defer leaveKeyring(opts.OwnKeyring)
	if err := c.prepareThread(opts.OwnKeyring); err != nil {
		return 0, err
	}
	watching, stopWatching := context.WithCancel(ctx)
	defer stopWatching()
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	go watchCRIU(watching, kernel.ProcessOf(cmd.Process.Pid), opts.WorkDir)
	err := waitUntil(ctx, cmd)
	if ctx.Err() != nil {
		return 0, fmt.Errorf("CRIU did not finish: %w", context.Cause(ctx))
	}
	if err != nil {
		return 0, diagnose("restore", err, log, filepath.Join(opts.WorkDir, criu.RestoreLog))
	}
	pid, err := os.ReadFile(opts.PIDFile)
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(strings.TrimSpace(string(pid)))
}

// watchCRIU kills what a CRIU that has died in the middle leaves. Those processes hold its socket and the
// container's cgroups, so runc would keep the cold start waiting.
func watchCRIU(ctx context.Context, runc kernel.Process, workDir string) {
	wrote := func(name string) bool {
		_, err := os.Stat(filepath.Join(workDir, name))
		return err == nil
	}
	// The processes that are being restored are runc's children too, in the container's PID namespace.
	isCRIU := func(pid int) bool { return kernel.ProcessOf(pid).RunsBeside(runc) }
	for missedBefore := false; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(200 * time.Millisecond):
		}
		missed := wrote(criu.RestoreLog) && !slices.ContainsFunc(runc.Children(), isCRIU) && !wrote(criu.RestoreStats)
		// One list of children may lack a process that lives.
		if missed && missedBefore {
			killChildren(runc)
		}
		missedBefore = missed
	}
}
