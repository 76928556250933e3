package restore

import (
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
	mounts, err := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) {
		return !strings.HasPrefix(m.FSType, "cgroup") || !strings.HasPrefix(m.Mountpoint, cgroupRoot), false
	})
	if err != nil {
		return nil, err
	}
	memberships, err := os.ReadFile(c.sandboxProc("cgroup"))
	if err != nil {
		return nil, err
	}
	var found []hierarchy
	for line := range strings.Lines(string(memberships)) {
		controllers, path := parseMembership(line)
		controller, _, _ := strings.Cut(controllers, ",")
		i := slices.IndexFunc(mounts, func(m *mountinfo.Info) bool {
			return slices.Contains(strings.Split(m.VFSOptions, ","), controller) || (controller == "" && m.FSType == "cgroup2")
		})
		if i < 0 || !strings.Contains(filepath.Base(path), c.plan.SandboxID) {
			continue
		}
		within, err := filepath.Rel(mounts[i].Root, strings.ReplaceAll(path, c.plan.SandboxID, c.plan.ContainerID))
		if err != nil {
			return nil, err
		}
		found = append(found, hierarchy{mounts[i].Mountpoint, filepath.Join(mounts[i].Mountpoint, within)})
	}
	return found, nil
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
