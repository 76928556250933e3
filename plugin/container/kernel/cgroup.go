package kernel

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// Cgroup is a cgroup's directory. It is used directly because each call of runc would add a tenth to a small restore.
type Cgroup string

func (g Cgroup) file(name string) string { return filepath.Join(string(g), name) }

// IsV1 tells the version of a freezer.
func (g Cgroup) IsV1() bool {
	_, err := os.Stat(g.file("freezer.state"))
	return err == nil
}

func (g Cgroup) write(name, value string) error { return os.WriteFile(g.file(name), []byte(value), 0) }

// Freeze does not wait for the last process to stop: from the write on, none returns to its own code.
func (g Cgroup) Freeze() error {
	if g.IsV1() {
		return g.write("freezer.state", "FROZEN")
	}
	return g.write("cgroup.freeze", "1")
}

// Frozen reports whether the last process has stopped.
func (g Cgroup) Frozen() bool {
	if g.IsV1() {
		state, _ := os.ReadFile(g.file("freezer.state")) // one that is gone is not frozen
		return strings.HasPrefix(string(state), "FROZEN")
	}
	events, _ := os.ReadFile(g.file("cgroup.events"))
	return strings.Contains(string(events), "frozen 1")
}

// Thaw undoes Freeze.
func (g Cgroup) Thaw() error {
	if g.IsV1() {
		return g.write("freezer.state", "THAWED")
	}
	return g.write("cgroup.freeze", "0")
}

// Join moves the calling process into the cgroup.
func (g Cgroup) Join() error { return g.write("cgroup.procs", "0") }

// PIDs lists the cgroup's own processes.
func (g Cgroup) PIDs() []int { return readPIDs(g.file("cgroup.procs")) }

// AllPIDs also lists the processes of the cgroups below.
func (g Cgroup) AllPIDs() (pids []int) {
	_ = filepath.WalkDir(string(g), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			pids = append(pids, Cgroup(path).PIDs()...)
		}
		return nil // a cgroup that is gone has none
	})
	return pids
}

// Kill sends SIGKILL to the cgroup's own processes.
func (g Cgroup) Kill() {
	for _, pid := range g.PIDs() {
		_ = syscall.Kill(pid, syscall.SIGKILL) // it may have ended
	}
}

// End kills the processes of a freezer, and only then thaws it, so that none runs again. On cgroup v1 they die at the thaw.
func (g Cgroup) End() error {
	for _, pid := range g.AllPIDs() {
		_ = syscall.Kill(pid, syscall.SIGKILL) // it may have ended
	}
	if err := g.Thaw(); !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENODEV) {
		return err
	}
	return nil
}

// Remove kills the cgroup's processes until the kernel lets it be removed, or the time is up.
func (g Cgroup) Remove(timeout time.Duration) error {
	deadline := time.Now().Add(timeout)
	for {
		err := syscall.Rmdir(string(g))
		if err == nil || errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("remove the cgroup %s: %w", g, err)
		}
		g.Kill()
		time.Sleep(5 * time.Millisecond)
	}
}

// SetOOMScore gives a new score to init, and to the processes that have inherited its score.
func (g Cgroup) SetOOMScore(initPID, score int) error {
	const name = "oom_score_adj"
	inherited, err := os.ReadFile(ProcessOf(initPID).file(name))
	if err != nil || strings.TrimSpace(string(inherited)) == strconv.Itoa(score) {
		return err
	}
	for _, pid := range g.PIDs() {
		own, err := os.ReadFile(ProcessOf(pid).file(name))
		if err != nil || string(own) != string(inherited) {
			continue
		}
		err = os.WriteFile(ProcessOf(pid).file(name), []byte(strconv.Itoa(score)), 0)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("set the OOM score: %w", err)
		}
	}
	return nil
}
