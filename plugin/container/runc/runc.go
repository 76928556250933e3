// Package runc reads the shim's calls to an OCI runtime, and makes calls of its own to the real one.
package runc

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/rekindle-dev/rekindle/criu"
	"github.com/rekindle-dev/rekindle/internal/disk"
)

// Container is one container of the real runtime, with all that another process needs to reach it.
type Container struct {
	Runtime string   `json:"runtime"`
	Globals []string `json:"globals,omitempty"`
	CRIU    string   `json:"criu"`
	ID      string   `json:"id"`
	Bundle  string   `json:"bundle"`
}

// SpecFile is the bundle's config.json.
func (c Container) SpecFile() string { return filepath.Join(c.Bundle, "config.json") }

// Spec reads the container's OCI spec.
func (c Container) Spec() (*specs.Spec, error) {
	spec, err := disk.Read[specs.Spec](c.SpecFile())
	if err == nil && (spec.Process == nil || spec.Root == nil || spec.Linux == nil) {
		err = fmt.Errorf("%s is not the spec of a Linux container", c.SpecFile())
	}
	return &spec, err
}

// Rootfs is the host's path of the container's root.
func (c Container) Rootfs(spec *specs.Spec) string {
	if filepath.IsAbs(spec.Root.Path) {
		return spec.Root.Path
	}
	return filepath.Join(c.Bundle, spec.Root.Path)
}

func (c Container) command(args ...string) *exec.Cmd {
	cmd := exec.Command(c.Runtime, slices.Concat(c.Globals, args)...)
	// runc finds CRIU on PATH. Nothing of the caller's environment may configure either.
	path := os.Getenv("PATH")
	if filepath.IsAbs(c.CRIU) {
		path = filepath.Dir(c.CRIU) + string(filepath.ListSeparator) + path
	}
	cmd.Env = []string{"PATH=" + path}
	// A signal for the caller's process group must not reach a CRIU that holds a process.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return cmd
}

func (c Container) output(stdin io.Reader, args ...string) ([]byte, error) {
	cmd := c.command(append([]string{"--log-format", "json"}, args...)...)
	cmd.Stdin = stdin
	// A thaw that outlived its caller would let the threads go before their calls are mended.
	if args[0] == "resume" {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
	}
	out, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return nil, failure(args[0], err, exit.Stderr)
	}
	return out, err
}

// logEntry is a line of runc's JSON log.
type logEntry struct {
	Level   string `json:"level"`
	Message string `json:"msg"`
}

// failure describes a failed command by the last error in runc's log.
func failure(command string, err error, log []byte) error {
	for line := range bytes.Lines(log) {
		var entry logEntry
		if json.Unmarshal(line, &entry) == nil && entry.Level == "error" {
			first, _, _ := strings.Cut(entry.Message, "\n")
			err = errors.New(first)
		}
	}
	return fmt.Errorf("runc %s: %w", command, err)
}

// diagnose explains a failed checkpoint or restore, by CRIU's log if that says more than runc's.
func diagnose(command string, err error, runcLog, criuLog string) error {
	if diagnosis := criu.Diagnose(criuLog); diagnosis != nil {
		return diagnosis
	}
	log, _ := os.ReadFile(runcLog) // without one, err says enough
	return failure(command, err, log)
}

// Pause freezes the container. runc holds lock until it ends.
func (c Container) Pause(lock *os.File) error {
	_, err := c.output(lock, "pause", c.ID)
	return err
}

// Thaw lets the container run. One that is not frozen, or is gone, is no error.
func (c Container) Thaw() error {
	_, err := c.output(nil, "resume", c.ID)
	if err == nil || c.gone() {
		return nil
	}
	var state specs.State
	out, _ := c.output(nil, "state", c.ID) // without it, the container may still be frozen
	if json.Unmarshal(out, &state) == nil && state.Status != "paused" {
		return nil
	}
	return err
}

// gone reports whether runc has no state for the container.
func (c Container) gone() bool {
	root := "/run/runc"
	for i, flag := range c.Globals {
		if flag == "--root" || strings.HasPrefix(flag, "--root=") {
			root, _ = flagValue(c.Globals[i:])
		}
	}
	_, err := os.Stat(filepath.Join(root, c.ID))
	return errors.Is(err, fs.ErrNotExist)
}

// Repeat makes a call of the shim's, whose command line has the global flags already.
func (c Container) Repeat(args []string) error {
	c.Globals = nil
	return c.command(args...).Run()
}

// Delete ends the container's processes and removes its cgroup and state, if it has any.
func (c Container) Delete() error {
	_, err := c.output(nil, "delete", "--force", c.ID)
	return err
}

// Checkpoint dumps the container and leaves it as it was, frozen or running. It cannot be
// cancelled: a CRIU that is killed leaves its code in the process. runc holds lock until it ends.
func (c Container) Checkpoint(imageDir, workDir string, lock *os.File, env ...string) (err error) {
	// The pod's network is not locked, so under load about one dump in a hundred meets a packet at the wrong moment.
	const tries = 5
	for range tries {
		if err = c.checkpointOnce(imageDir, workDir, lock, env); !errors.Is(err, criu.ErrQueueChanged) {
			break
		}
	}
	return err
}

func (c Container) checkpointOnce(imageDir, workDir string, lock *os.File, env []string) error {
	log := filepath.Join(workDir, runcLog)
	args := slices.Concat(logTo(log), []string{"checkpoint", "--leave-running"}, criu.RuncFlags(imageDir, workDir))
	cmd := c.command(append(args, c.ID)...)
	cmd.Stdin = lock
	cmd.Env = append(cmd.Env, env...)
	if err := cmd.Run(); err != nil {
		awaitGroup(cmd.Process)
		return diagnose("checkpoint", err, log, filepath.Join(workDir, criu.DumpLog))
	}
	return os.RemoveAll(log)
}

// awaitGroup waits for a CRIU whose runc was killed. As it ends, it freezes the container again.
func awaitGroup(leader *os.Process) {
	for leader != nil && syscall.Kill(-leader.Pid, 0) == nil {
		time.Sleep(10 * time.Millisecond)
	}
}

const runcLog = "runc.log"

func logTo(path string) []string { return []string{"--log", path, "--log-format", "json"} }

func (c Container) pidFile() string { return filepath.Join(c.Bundle, "init.pid") }

// InitPID returns the PID of the container's first process, as the shim has had it written.
func (c Container) InitPID() (int, error) {
	text, err := os.ReadFile(c.pidFile())
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(string(text))
}
