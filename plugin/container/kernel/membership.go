package kernel

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
)

const cgroupRoot = "/sys/fs/cgroup"

// membership is a line of /proc/PID/cgroup. That of cgroup v2 has no controllers.
type membership struct{ controllers, path string }

func (m membership) dir() Cgroup { return Cgroup(filepath.Join(cgroupRoot, m.controllers, m.path)) }

func (p Process) memberships() (all []membership, err error) {
	lines, err := os.ReadFile(p.file("cgroup"))
	for line := range strings.Lines(string(lines)) {
		_, rest, _ := strings.Cut(strings.TrimSpace(line), ":")
		controllers, path, _ := strings.Cut(rest, ":")
		all = append(all, membership{controllers, path})
	}
	return all, err
}

// membershipFor returns the one of a controller's own hierarchy, and otherwise that of cgroup v2.
func (p Process) membershipFor(controller string) (unified membership, err error) {
	all, err := p.memberships()
	for _, m := range all {
		if slices.Contains(strings.Split(m.controllers, ","), controller) {
			return m, nil
		}
		if m.controllers == "" {
			unified = m
		}
	}
	return unified, err
}

// MemoryCgroup returns the cgroup that the process's memory is charged to.
func (p Process) MemoryCgroup() (Cgroup, error) {
	m, err := p.membershipFor("memory")
	return m.dir(), err
}

// Freezer returns the cgroup that freezes a container's process.
func (p Process) Freezer() (Cgroup, error) {
	m, err := p.membershipFor("freezer")
	if err != nil {
		return "", err
	}
	// A process that has exited is shown in the root, which must never be frozen.
	if m.path == "/" || m.path == "" {
		return "", os.ErrProcessDone
	}
	return m.dir(), nil
}

// Hierarchy is a mounted cgroup hierarchy, with a container's cgroup in it.
type Hierarchy struct {
	MountPoint string
	Cgroup     Cgroup
}

// PredictCgroups tells where runc is going to put a container. With either cgroup driver, that differs
// from the place of its sandbox only by the ID.
func PredictCgroups(sandbox Process, sandboxID, containerID string) ([]Hierarchy, error) {
	memberships, err := sandbox.memberships()
	if err != nil {
		return nil, err
	}
	paths := map[string]string{} // by the hierarchy's first controller
	for _, m := range memberships {
		if strings.Contains(filepath.Base(m.path), sandboxID) {
			controller, _, _ := strings.Cut(m.controllers, ",")
			paths[controller] = strings.ReplaceAll(m.path, sandboxID, containerID)
		}
	}
	var found []Hierarchy
	var relErr error
	// The search ends at the last hierarchy, which spares it the mounts of all the node's pods.
	_, err = mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) {
		for _, controller := range controllersOf(m) {
			if path, wanted := paths[controller]; wanted {
				within, err := filepath.Rel(m.Root, path)
				relErr = errors.Join(relErr, err)
				found = append(found, Hierarchy{m.Mountpoint, Cgroup(filepath.Join(m.Mountpoint, within))})
				delete(paths, controller)
			}
		}
		return true, len(paths) == 0
	})
	return found, errors.Join(err, relErr)
}

// controllersOf names a cgroup mount's controllers, among its other options, as /proc/PID/cgroup does.
func controllersOf(m *mountinfo.Info) []string {
	switch {
	case !strings.HasPrefix(m.Mountpoint, cgroupRoot):
		return nil
	case m.FSType == "cgroup2":
		return []string{""}
	case m.FSType == "cgroup":
		return strings.Split(m.VFSOptions, ",")
	}
	return nil
}
