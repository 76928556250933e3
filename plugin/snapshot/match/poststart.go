package match

import (
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
)

// judgePostStart is needed because kubelet runs the hook in a clone too, which has its results already.
func judgePostStart(c Container, _ snapshot.Evidence) []Obstacle {
	// For a snapshot with a name, it is the restoring pod's hook that counts. A successor has the same one.
	if c.Capture && !c.Automatic && !c.Kept || c.Settings.Allows(settings.PostStart) {
		return nil
	}
	vouch := settings.Vouch{Allow: settings.PostStart}
	switch {
	case c.PostStart:
		return []Obstacle{obstacle(reason.PostStartHook,
			"its postStart hook would run again in a clone, on top of its own results").unless(vouch)}
	case c.FromKubelet && !c.Declared && !c.Unseen:
		return []Obstacle{obstacle(reason.PostStartHook,
			"without an API server, the node cannot tell whether it has a postStart hook; "+
				"set kubeconfig in the node's config").unless(vouch)}
	}
	return nil
}
