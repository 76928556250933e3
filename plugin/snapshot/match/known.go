package match

import (
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
)

// judgeKnown refuses a pod whose spec was not at hand. Only that shows what backs its volumes, and its hooks.
func judgeKnown(c Container, e snapshot.Evidence) []Obstacle {
	switch {
	case c.Unseen:
		return []Obstacle{obstacle(reason.PodUnknown,
			"rekindled had not seen the pod when the container was created; "+
				"check that it reaches the API server. The next start tries again")}
	case c.Unconfirmed && !c.Capture && !c.Kept:
		return []Obstacle{obstacle(reason.PodUnknown,
			"the API server did not tell in time which snapshots are revoked; "+
				"check that rekindled reaches it, and may list snapshotrevocations. The next start tries again")}
	case c.Standing != nil && c.Automatic && !e.Recorded:
		return []Obstacle{obstacle(reason.PodUnknown,
			"an earlier release created the container, and kept no record of what it found; "+
				"the next container that starts cold is captured")}
	}
	return nil
}
