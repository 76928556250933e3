package match

import (
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/fingerprint"
)

// Drift names what a new pod would find to be other than s needs, although s fitted c at its create.
// It tells the user what to expect. No restore goes by it.
func Drift(c Container, s snapshot.Manifest) fingerprint.Differences {
	var differences fingerprint.Differences
	if c.Automatic {
		differences, _ = c.Fingerprint.ChangedContent(c.Mounts, c.Pod) // a new pod gets its own copy of what cannot be read
	}
	for _, m := range c.Mounts {
		passedOn := m.Outlives() && !c.VolumeAt(m.Destination).PerPod
		if !passedOn || c.Ignores(m.Destination) {
			continue
		}
		now := snapshot.Tree{Destination: m.Destination, Start: c.readExternal(m)}
		if !c.fitsExternal(now, s) {
			differences = append(differences, fingerprint.Content(m.Destination).String())
		}
	}
	return differences
}
