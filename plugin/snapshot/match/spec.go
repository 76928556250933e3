package match

import (
	"slices"

	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/fingerprint"
)

// compareSpec compares the fingerprints.
func compareSpec(c Container, _ snapshot.Evidence, s snapshot.Manifest) fingerprint.Differences {
	// A PodSnapshot's own ignoreVolumes comes after its source's fingerprint was taken, so that still has the parts.
	scope := fingerprint.Scope{
		Automatic: c.Automatic, PerPodEnv: slices.Concat(c.Settings.PerPodEnv, s.Settings.PerPodEnv), Ignores: c.Ignores,
	}
	return c.Fingerprint.Differences(s.Fingerprint, scope)
}

// Uncompared lists the parts that the container's fingerprint leaves out.
func (c Container) Uncompared() []fingerprint.ID {
	var parts []fingerprint.ID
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
