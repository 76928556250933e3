package match

import (
	"slices"

	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/fingerprint"
)

func recordSpec(c Container, e *snapshot.Evidence) {
	e.WrittenCommand = c.WrittenCommand
	if c.Pod.SharesCPUs {
		e.PoolCPUs, _ = fingerprint.CPUsOf(c.Spec.Linux.Resources) // a container with a bad cpuset has no fingerprint
	}
}

// compareSpec compares the fingerprints.
func compareSpec(c Container, own snapshot.Evidence, s snapshot.Manifest) fingerprint.Differences {
	// A PodSnapshot's own ignoreVolumes comes after its source's fingerprint was taken, so that still has the parts.
	scope := fingerprint.Scope{
		Automatic: c.Automatic, PerPodEnv: slices.Concat(c.Settings.PerPodEnv, s.Settings.PerPodEnv), Ignores: c.Ignores,
	}
	if c.Kept {
		return compareKeptSpec(c, s, scope)
	}
	// An earlier release counted the shared pool as it was. Such a source saw what a cold start would see now.
	if !c.Automatic && own.PoolCPUs > 0 && s.Fingerprint.HasCPUs(own.PoolCPUs) {
		c.Fingerprint = c.Fingerprint.WithCPUsOf(s.Fingerprint)
	}
	return c.Fingerprint.Differences(s.Fingerprint, scope)
}

// compareKeptSpec lets pass what differs between a pod and its successor although nobody has changed their template.
func compareKeptSpec(c Container, s snapshot.Manifest, scope fingerprint.Scope) fingerprint.Differences {
	scope.Kept = true
	scope.PerPodEnv = slices.Concat(scope.PerPodEnv, c.Downward)
	differences := c.Fingerprint.Differences(s.Fingerprint, scope)
	if s.Evidence == nil || s.Evidence.WrittenCommand != c.WrittenCommand {
		differences = append(differences, fingerprint.Command.String())
	}
	return differences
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
