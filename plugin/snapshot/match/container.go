package match

import (
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/rekindle-dev/rekindle/internal/disk"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/container/mounts"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/fingerprint"
)

// Use is what a container is judged for.
type Use struct {
	// Capture is false for a restore.
	Capture bool
	// Automatic is false for a snapshot that goes by its name.
	Automatic bool
	// Kept is set for a pod's state. It has one successor, which goes on as the pod would have.
	Kept bool
}

// Container is all that the rules can know of one.
type Container struct {
	Use
	snapshot.Facts
	Settings settings.Container

	// The rest is zero for a template.
	Spec        *specs.Spec
	Rootfs      string
	Mounts      mounts.List
	Pod         fingerprint.Pod
	Fingerprint fingerprint.Fingerprint
	Node        fingerprint.Node
	// Resumed are the volumes of the pod's other containers that already run on from the same kept state.
	Resumed []snapshot.PodVolume
	// Standing is nil until the container runs.
	Standing *Standing
}

// Standing is what the daemon knows of a container that runs.
type Standing struct {
	// Frozen is set in the freeze, and after it.
	Frozen bool
	// Restored is set for a clone.
	Restored bool
	// Terminating is set once the pod is being deleted, and Signalled once the container has been told to stop.
	Terminating, Signalled bool
	// Executed is the first command that was run in it from outside, other than OwnCommands.
	Executed Exec
	// Neighbours is as in [Facts], for a pod whose spec is not known.
	Neighbours bool
	// Limits are the container's limits now.
	Limits  fingerprint.Limits
	Traffic Traffic
	// Writing and Deleted are the paths of files that its processes hold: those that are open for writing,
	// and those that have lost their names. The freeze tells them.
	Writing, Deleted []string
	// Generators names those that a clone would share with its source. The dump tells them.
	Generators []string
}

// Ignores reports whether the user has said that the process does not remember the volume at a path.
func (c Container) Ignores(destination string) bool {
	v := c.VolumeAt(destination)
	return slices.Contains(c.Settings.IgnoreVolumes, v.Name) || slices.Contains(c.Settings.IgnoreVolumes, v.Path)
}

// InUse reports whether such a container has some of a mount's files, and whether it has them all.
// It has found them as at the freeze, and may have changed them since.
func (c Container) InUse(m mounts.Mount) (some, all bool) {
	if m.PodShm {
		return c.Resumed != nil, c.Resumed != nil
	}
	own := c.VolumeAt(m.Destination)
	for _, other := range c.Resumed {
		if other.Name == own.Name {
			all = all || disk.Contains(other.SubPath, own.SubPath)
			some = some || all || disk.Contains(own.SubPath, other.SubPath)
		}
	}
	return some, all
}
