package restore

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// cgroup is the directory that has a container's freezer. It is used directly because each call of
// runc would add a tenth to a small restore.
type cgroup string

const cgroupRoot = "/sys/fs/cgroup"

func cgroupOf(pid int) (cgroup, error) {
	memberships, err := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", pid))
	if err != nil {
		return "", err
	}
	var unified string
	for line := range strings.Lines(string(memberships)) {
		switch controller, path := parseMembership(line); {
		case path == "/":
			// A process that has exited is shown in the root, which must never be frozen.
		case controller == "freezer":
			return cgroup(filepath.Join(cgroupRoot, controller, path)), nil
		case controller == "":
			unified = path
		}
	}
	if unified == "" {
		return "", os.ErrProcessDone
	}
	return cgroup(filepath.Join(cgroupRoot, unified)), nil
}

// parseMembership reads a line of /proc/PID/cgroup.
func parseMembership(line string) (controllers, path string) {
	_, membership, _ := strings.Cut(strings.TrimSpace(line), ":")
	controllers, path, _ = strings.Cut(membership, ":")
	return controllers, path
}

func (g cgroup) file(name string) string { return filepath.Join(string(g), name) }

func (g cgroup) v1() bool {
	_, err := os.Stat(g.file("freezer.state"))
	return err == nil
}

func (g cgroup) thaw() error {
	if g.v1() {
		return os.WriteFile(g.file("freezer.state"), []byte("THAWED"), 0)
	}
	return os.WriteFile(g.file("cgroup.freeze"), []byte("0"), 0)
}

// freeze does not wait for the last process to stop: from the write on, none returns to its own code.
func (g cgroup) freeze() error {
	if g.v1() {
		return os.WriteFile(g.file("freezer.state"), []byte("FROZEN"), 0)
	}
	return os.WriteFile(g.file("cgroup.freeze"), []byte("1"), 0)
}

func (g cgroup) pids() []string {
	listed, _ := os.ReadFile(g.file("cgroup.procs")) // a cgroup that is gone has none
	return strings.Fields(string(listed))
}

func (g cgroup) holds(pid int) bool { return slices.Contains(g.pids(), strconv.Itoa(pid)) }

// adjustOOMScore gives this pod's score to the processes that have the source's, as init does.
func (g cgroup) adjustOOMScore(initPID int, score *int) error {
	scoreFile := func(pid string) string { return filepath.Join("/proc", pid, "oom_score_adj") }
	inherited, err := os.ReadFile(scoreFile(strconv.Itoa(initPID)))
	if err != nil || score == nil || strings.TrimSpace(string(inherited)) == strconv.Itoa(*score) {
		return err
	}
	for _, pid := range g.pids() {
		if own, err := os.ReadFile(scoreFile(pid)); err != nil || !slices.Equal(own, inherited) {
			continue
		}
		if err := os.WriteFile(scoreFile(pid), []byte(strconv.Itoa(*score)), 0); err != nil && !errors.Is(err, os.ErrNotExist) {
			return fmt.Errorf("set the OOM score: %w", err)
		}
	}
	return nil
}
