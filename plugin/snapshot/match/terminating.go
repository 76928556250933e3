package match

import (
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
)

// judgeTerminating is needed because CRIU saves pending signals, and a clone would go on with the shutdown.
func judgeTerminating(c Container, _ snapshot.Evidence) []Obstacle {
	if c.Standing == nil || !c.Standing.Signalled && (!c.Standing.Terminating || c.Kept) {
		return nil
	}
	return []Obstacle{obstacle(reason.Terminating,
		"it is being stopped, and a clone would shut down too; capture a pod that is staying")}
}
