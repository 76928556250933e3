// Package chart is what the Helm chart's pods run.
package chart

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/rekindle-dev/rekindle/hooks/thread"
)

// RolledBack is the exit code of a change that has cost two restarts of containerd, and is not to be repeated unasked.
const RolledBack = 3

var firstRetry = wait.Backoff{Duration: 10 * time.Second, Factor: 4, Steps: math.MaxInt, Cap: time.Hour}

// Agent is the DaemonSet's pod. It leaves the node as it is when it ends, because it also ends for
// every upgrade and drain.
type Agent struct {
	Ready *atomic.Bool
	// Remove has it uninstall. Otherwise it installs with Args.
	Remove bool
	Args   []string
}

// Run changes the node, and then keeps checking it until ctx ends.
func (a Agent) Run(ctx context.Context) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	// With hostPID, that is where the node sees this container's files.
	root := fmt.Sprintf("/proc/%d/root", os.Getpid())
	self = filepath.Join(root, self)
	args := slices.Concat([]string{"install", "--by-chart", "--from", filepath.Dir(self)}, a.Args)
	if secretsVersion() != "" {
		args = append(args, "--registry-files", filepath.Join(root, secretsDir))
	}
	if a.Remove {
		args = []string{"uninstall"}
	}
	retry := firstRetry
	for ctx.Err() == nil {
		secrets := secretsVersion()
		err := onNode(ctx, os.Stdout, self, args...)
		exit, _ := errors.AsType[*exec.ExitError](err)
		switch {
		case exit != nil && exit.ExitCode() == RolledBack:
			slog.Error("the change was rolled back; delete this pod to try again")
			<-ctx.Done()
		case err != nil:
			slog.Error("the node was not changed", "error", err, "nextTry", retry.Duration)
		case a.Remove:
			a.Ready.Store(true)
			<-ctx.Done()
		default:
			// A check that fails leads to another install, since something may have written containerd's
			// config anew. So do new keys.
			for ctx.Err() == nil && a.check(ctx, self) {
				sleep(ctx, time.Minute)
				if secretsVersion() != secrets {
					break
				}
				retry = firstRetry
			}
		}
		sleep(ctx, retry.Step())
	}
	return nil
}

// secretsDir is where the chart mounts the registry's files, if there is a registry.
const secretsDir = "/registry"

// secretsVersion changes whenever kubelet brings the files in secretsDir up to date.
func secretsVersion() string {
	version, _ := os.Readlink(filepath.Join(secretsDir, "..data"))
	return version
}

func (a Agent) check(ctx context.Context, self string) (passed bool) {
	var report bytes.Buffer
	passed = onNode(ctx, &report, self, "doctor", "--only", "node") == nil
	wasReady := a.Ready.Swap(passed)
	if (!wasReady || !passed) && ctx.Err() == nil {
		fmt.Print(&report)
	}
	return passed
}

// sleep ends early with ctx.
func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

// onNode runs a program in the namespaces of the node's init. When ctx ends it is left to roll back.
func onNode(ctx context.Context, output io.Writer, program string, args ...string) error {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = []string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}
	cmd.Dir = "/"
	cmd.Stdout, cmd.Stderr = output, output
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	err := <-thread.Go(func() error {
		if err := joinNode(); err != nil {
			return err
		}
		return cmd.Start()
	})
	if err != nil {
		return err
	}
	return cmd.Wait()
}

func joinNode() error {
	// A thread that shares its root with others may not change its mount namespace.
	if err := unix.Unshare(unix.CLONE_FS); err != nil {
		return err
	}
	for _, kind := range []string{"ipc", "uts", "net", "cgroup", "mnt"} {
		namespace, err := os.Open("/proc/1/ns/" + kind)
		if err == nil {
			err = unix.Setns(int(namespace.Fd()), 0)
			namespace.Close()
		}
		if err != nil {
			return fmt.Errorf("enter the node: %w; the pod must be privileged, with hostPID", err)
		}
	}
	return nil
}
