package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"time"

	"github.com/rekindle-dev/rekindle/test/internal/command"
	"github.com/rekindle-dev/rekindle/test/internal/fleet"
	"github.com/rekindle-dev/rekindle/test/internal/node"
)

const (
	criuDir  = "/opt/rekindle/current/criu"
	runcRoot = "/run/containerd/runc/k8s.io"
)

// plainRunc is runc as a user would run it, with the same CRIU.
func plainRunc(args ...string) *exec.Cmd {
	cmd := exec.Command("runc", args...)
	cmd.Env = []string{"PATH=" + criuDir + ":" + os.Getenv("PATH")}
	return cmd
}

// configurePlainRunc spares the baselines the network lock, which needs iptables. Rekindle does not read this file.
func configurePlainRunc() error {
	return node.Files{"runc.conf": "network-lock skip\n"}.Write("/etc/criu")
}

// plainCheckpoint dumps a container into a new directory, on the store's disk, and leaves it running.
func plainCheckpoint(containerID string) (images string, took time.Duration, err error) {
	images, err = os.MkdirTemp("/var/lib", "plain-")
	if err != nil {
		return "", 0, err
	}
	began := time.Now()
	err = command.Run(plainRunc("--root", runcRoot, "checkpoint", "--leave-running",
		"--image-path", images, "--work-path", images, containerID))
	return images, time.Since(began), err
}

// restorePlainly needs the stopwatch.
func (d dumpPair) restorePlainly(ctx context.Context) (*fleet.Replica, error) {
	r, err := d.plain.Sandbox(ctx)
	if err != nil {
		return nil, err
	}
	return r, r.Run(ctx, func() error { return os.WriteFile(orderFile(r.ID), []byte(d.images), 0o600) })
}

func (d dumpPair) checkPlain(_ context.Context, r *fleet.Replica) error {
	if r.Answer != d.answer {
		return fmt.Errorf("what runc has restored answers %q, and its source %q", r.Answer, d.answer)
	}
	return nil
}
