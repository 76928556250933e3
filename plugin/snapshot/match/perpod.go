package match

import (
	"slices"

	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/fingerprint"
)

// judgePerPod spares a freeze for a snapshot that would fit no other pod.
func judgePerPod(c Container, _ snapshot.Evidence) []Obstacle {
	if !c.Capture {
		return nil
	}
	const cause = "%.200s is made from this pod's own name, UID or IP, so no other pod could match; "
	var found []Obstacle
	for _, part := range c.PerPod {
		variable, isVariable := part.Variable()
		at := slices.IndexFunc(c.Volumes, func(v snapshot.PodVolume) bool { return part == fingerprint.Content(v.Path) })
		switch {
		case at >= 0 && c.Ignores(c.Volumes[at].Path):
		case at >= 0:
			found = append(found, obstacle(reason.PerPodValue, cause+"take it out of the pod, or read it only when it is needed",
				part).unless(settings.Vouch{IgnoreVolume: c.Volumes[at].Name}))
		case !isVariable:
			found = append(found, obstacle(reason.PerPodValue,
				cause+"take it out of the pod, and read the value from %s after a restore", part, settings.IdentityFile))
		case !slices.Contains(c.Settings.PerPodEnv, variable):
			found = append(found, obstacle(reason.PerPodValue, cause+"list it in perPodEnv, and read it again from %s after a restore",
				part, settings.IdentityFile).unless(settings.Vouch{PerPodEnv: variable}))
		}
	}
	return found
}
