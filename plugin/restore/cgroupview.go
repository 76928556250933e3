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

// cgroupView returns the mounts through which the container reads its own limits on cgroup v1.
// Left alone, `runc restore` mounts runc's cgroups there, and a JVM or Go runtime would see no limit.
func (c *creation) cgroupView() ([]criu.ExternalMount, error) {
	at := slices.IndexFunc(c.Spec.Mounts, func(m specs.Mount) bool { return m.Type == "cgroup" })
	if at < 0 || c.plan.Node.CgroupVersion != 1 || hasNamespace(c.Spec, specs.CgroupNamespace) {
		return nil, nil
	}
	hierarchies, err := mountinfo.GetMounts(mountinfo.FSTypeFilter("cgroup"))
	if err != nil {
		return nil, err
	}
	// With either cgroup driver, the container's cgroups differ from its sandbox's only by the ID.
	sandbox := filepath.Dir(filepath.Dir(joinedPath(c.Spec, specs.IPCNamespace)))
	memberships, err := os.ReadFile(filepath.Join(sandbox, "cgroup"))
	if err != nil {
		return nil, err
	}
	var view []criu.ExternalMount
	for line := range strings.Lines(string(memberships)) {
		controllers, path := parseMembership(line)
		controller, _, _ := strings.Cut(controllers, ",")
		i := slices.IndexFunc(hierarchies, func(m *mountinfo.Info) bool { return slices.Contains(strings.Split(m.VFSOptions, ","), controller) })
		if i < 0 || !strings.Contains(path, c.plan.SandboxID) {
			continue
		}
		within, err := filepath.Rel(hierarchies[i].Root, strings.ReplaceAll(path, c.plan.SandboxID, c.plan.ContainerID))
		if err != nil {
			return nil, err
		}
		view = append(view, criu.ExternalMount{
			Destination: filepath.Join(c.Spec.Mounts[at].Destination, filepath.Base(hierarchies[i].Mountpoint)),
			Source:      filepath.Join(hierarchies[i].Mountpoint, within),
		})
	}
	return view, nil
}
