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
	"github.com/rekindle-dev/rekindle/plugin/sleep"
)

// The stopwatch is this program in the runtime's place. It times the shim's create, start and stop signal, and
// serves a container that has an order with a plain `runc restore`. So both ways get the same bundle.
const (
	runtimePath  = "/opt/rekindle/current/bin/rekindle-runtime"
	stopwatchDir = "/run/stopwatch"
	realRuntime  = stopwatchDir + "/runtime"
)

// nextContainer stands for the ID of one that kubelet has yet to make.
const nextContainer = "next"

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

func callTook(containerID, command string) (time.Duration, error) {
	text, err := os.ReadFile(timeFile(containerID, command))
	if err != nil {
		return 0, err
	}
	return time.ParseDuration(string(text))
}

// runtimeTook adds up a container's create and start.
func runtimeTook(containerID string) (time.Duration, error) {
	create, createErr := callTook(containerID, "create")
	start, err := callTook(containerID, "start")
	return create + start, errors.Join(createErr, err)
}

// takeNextOrder passes a pod's sandbox by.
func takeNextOrder(call runc.Call) {
	if _, err := os.Stat(orderFile(nextContainer)); err != nil || call.Command != "create" {
		return
	}
	spec, _ := os.ReadFile(filepath.Join(call.Bundle, "config.json"))
	if strings.Contains(string(spec), "io.kubernetes.cri.container-name") {
		_ = os.Rename(orderFile(nextContainer), orderFile(call.ID)) // or else the answer shows a cold start
	}
}

func isStopwatch() bool {
	return strings.HasSuffix(os.Args[0], "/rekindle-runtime") || os.Args[0] == sleep.SleeperName
}

func runStopwatch(args []string) error {
	if os.Args[0] == sleep.SleeperName {
		return syscall.Exec(realRuntime, os.Args, os.Environ())
	}
	call := runc.ParseCall(args)
	signals := call.Command == "kill" && !call.Forces()
	if call.Command != "create" && call.Command != "start" && !signals {
		return syscall.Exec(realRuntime, append([]string{realRuntime}, args...), os.Environ())
	}
	cmd := exec.Command(realRuntime, args...)
	takeNextOrder(call)
	if images, err := os.ReadFile(orderFile(call.ID)); err == nil && !signals {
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
