package match

import (
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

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
	// Standing is nil until the container runs.
	Standing *Standing
}

// Standing is what the daemon knows of a container that runs.
type Standing struct {
	// Frozen is set in the freeze, and after it.
	Frozen bool
	// Restored is set for a clone.
	Restored bool
	// Terminating is set once the pod is being deleted, or the container has been told to stop.
	Terminating bool
	// Executed is the first command that was run in it from outside, other than OwnCommands.
	Executed Exec
	// Neighbours is as in [Facts], for a pod whose spec is not known.
	Neighbours bool
	// Limits are the container's limits now.
	Limits  fingerprint.Limits
	Traffic Traffic
	// Generators names those that a clone would share with its source. The dump tells them.
	Generators []string
}

// Ignores reports whether the user has said that the process does not remember the volume at a path.
func (c Container) Ignores(destination string) bool {
	v := c.VolumeAt(destination)
	return slices.Contains(c.Settings.IgnoreVolumes, v.Name) || slices.Contains(c.Settings.IgnoreVolumes, v.Path)
}

// IgnoresPart reports whether a fingerprint's part is about such a volume.
func (c Container) IgnoresPart(name string) bool {
	_, rest, ok := strings.Cut(name, " /")
	destination := "/" + rest
	return ok && slices.Contains(fingerprint.VolumeParts(destination), name) && c.Ignores(destination)
}

// Uncompared names the parts that the fingerprint leaves out.
func (c Container) Uncompared() []string {
	var parts []string
	for _, m := range c.Mounts {
		switch {
		case c.Ignores(m.Destination):
			parts = append(parts, fingerprint.VolumeParts(m.Destination)...)
		case c.VolumeAt(m.Destination).PerPod:
			// Each pod has its own, which is told by its content. The evidence has that.
			parts = append(parts, fingerprint.SourceOf(m.Destination))
		}
	}
	return parts
}
