package restore

import (
	"path/filepath"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/rekindle-dev/rekindle/criu"
	"github.com/rekindle-dev/rekindle/plugin/container/kernel"
)

func cgroupDirs(hierarchies []kernel.Hierarchy) (dirs []kernel.Cgroup) {
	for _, h := range hierarchies {
		dirs = append(dirs, h.Cgroup)
	}
	return dirs
}

// cgroupView returns the mounts through which the container reads its own limits on cgroup v1.
// Left alone, `runc restore` mounts runc's cgroups there, and a JVM or Go runtime would see no limit.
func (r *restoration) cgroupView() (view []criu.ExternalMount) {
	at := slices.IndexFunc(r.Spec.Mounts, func(m specs.Mount) bool { return m.Type == "cgroup" })
	_, namespaced := kernel.NamespaceOf(r.Spec, specs.CgroupNamespace)
	if at < 0 || r.plan.Node.CgroupVersion != 1 || namespaced {
		return nil
	}
	for _, h := range r.cgroups {
		view = append(view, criu.ExternalMount{Destination: filepath.Join(r.Spec.Mounts[at].Destination, filepath.Base(h.MountPoint)), Source: string(h.Cgroup)})
	}
	return view
}
