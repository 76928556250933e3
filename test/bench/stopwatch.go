package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/rekindle-dev/rekindle/plugin/container/runc"
)

// The stopwatch is this program in the runtime's place. It times the shim's create and start, and
// serves a container that has an order with a plain `runc restore`. So both ways get the same bundle.
const (
	runtimePath  = "/opt/rekindle/current/bin/rekindle-runtime"
	stopwatchDir = "/run/stopwatch"
	realRuntime  = stopwatchDir + "/runtime"
)

func orderFile(containerID string) string { return filepath.Join(stopwatchDir, containerID+".order") }

func timeFile(containerID, command string) string {
	return filepath.Join(stopwatchDir, containerID+"."+command)
}

// withStopwatch runs measure with the stopwatch in place.
func withStopwatch(measure func() error) error {
	self, err := os.Executable()
	if err := errors.Join(err, os.MkdirAll(stopwatchDir, 0o700), os.WriteFile(realRuntime, nil, 0o700)); err != nil {
		return err
	}
	if err := errors.Join(
		syscall.Mount(runtimePath, realRuntime, "", syscall.MS_BIND, ""),
		syscall.Mount("", realRuntime, "", syscall.MS_PRIVATE, ""),
		syscall.Mount(self, runtimePath, "", syscall.MS_BIND, "")); err != nil {
		return err
	}
	measured := measure()
	return errors.Join(measured, syscall.Unmount(runtimePath, syscall.MNT_DETACH), syscall.Unmount(realRuntime, syscall.MNT_DETACH))
}

// runtimeTook adds up a container's create and start.
func runtimeTook(containerID string) (total time.Duration, err error) {
	for _, command := range []string{"create", "start"} {
		text, readErr := os.ReadFile(timeFile(containerID, command))
		took, parseErr := time.ParseDuration(string(text))
		total += took
		err = errors.Join(err, readErr, parseErr)
	}
	return total, err
}

func isStopwatch() bool { return strings.HasSuffix(os.Args[0], "/rekindle-runtime") }

func runStopwatch(args []string) error {
	call := runc.ParseCall(args)
	if call.Command != "create" && call.Command != "start" {
		return syscall.Exec(realRuntime, append([]string{realRuntime}, args...), os.Environ())
	}
	cmd := exec.Command(realRuntime, args...)
	if images, err := os.ReadFile(orderFile(call.ID)); err == nil {
		if call.Command == "start" {
			return os.WriteFile(timeFile(call.ID, "start"), []byte("0s"), 0o600)
		}
		cmd = plainRunc(slices.Concat(call.Globals, []string{"restore", "--detach", "--no-subreaper",
			"--bundle", call.Bundle, "--pid-file", call.PIDFile,
			"--image-path", string(images), "--work-path", string(images), call.ID})...)
	}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	began := time.Now()
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w", cmd, err)
	}
	return os.WriteFile(timeFile(call.ID, call.Command), []byte(time.Since(began).String()), 0o600)
}
