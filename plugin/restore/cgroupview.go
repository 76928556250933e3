package restore

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/rekindle-dev/rekindle/criu"
)

// hierarchy is a mounted cgroup hierarchy, with the container's directory in it.
type hierarchy struct{ mountPoint, dir string }

// findCgroups tells where runc is going to put the container. With either cgroup driver, that
// differs from the sandbox's place only by the ID.
func (c *creation) findCgroups() ([]hierarchy, error) {
	memberships, err := os.ReadFile(c.sandboxProc("cgroup"))
	if err != nil {
		return nil, err
	}
	paths := map[string]string{} // by the hierarchy's first controller
	for line := range strings.Lines(string(memberships)) {
		if controllers, path := parseMembership(line); strings.Contains(filepath.Base(path), c.plan.SandboxID) {
			controller, _, _ := strings.Cut(controllers, ",")
			paths[controller] = strings.ReplaceAll(path, c.plan.SandboxID, c.plan.ContainerID)
		}
	}
	var found []hierarchy
	var relErr error
	// The search ends at the last hierarchy, which spares it the mounts of all the node's pods.
	_, err = mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) {
		for _, controller := range controllersOf(m) {
			if path, wanted := paths[controller]; wanted {
				within, err := filepath.Rel(m.Root, path)
				found, relErr = append(found, hierarchy{m.Mountpoint, filepath.Join(m.Mountpoint, within)}), errors.Join(relErr, err)
				delete(paths, controller)
			}
		}
		return len(paths) > 0, len(paths) == 0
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

func cgroupDirs(hierarchies []hierarchy) (dirs []string) {
	for _, h := range hierarchies {
		dirs = append(dirs, h.dir)
	}
	return dirs
}

// cgroupView returns the mounts through which the container reads its own limits on cgroup v1.
// Left alone, `runc restore` mounts runc's cgroups there, and a JVM or Go runtime would see no limit.
func (r *restoration) cgroupView() (view []criu.ExternalMount) {
	at := slices.IndexFunc(r.Spec.Mounts, func(m specs.Mount) bool { return m.Type == "cgroup" })
	if at < 0 || r.plan.Node.CgroupVersion != 1 || hasNamespace(r.Spec, specs.CgroupNamespace) {
		return nil
	}
	for _, h := range r.cgroups {
		view = append(view, criu.ExternalMount{Destination: filepath.Join(r.Spec.Mounts[at].Destination, filepath.Base(h.mountPoint)), Source: h.dir})
	}
	return view
}
