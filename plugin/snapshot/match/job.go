package match

import (
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
)

// judgeJob is needed because a Job's pod begins its work unasked. Each clone would go on from the middle of its source's.
func judgeJob(c Container, _ snapshot.Evidence) []Obstacle {
	s := c.Settings
	waits := s.Probe != nil && s.Lifecycle.PostCheckpoint != nil && len(s.RestoreActions()) > 0
	if !c.Job || !c.Automatic || waits {
		return nil
	}
	return []Obstacle{obstacle(reason.JobDoesNotWait,
		"it belongs to a Job, so each clone would repeat the work that its source had begun; "+
			"make it wait before it takes work, with a checkpointReadinessProbe, a postCheckpoint and a postRestore")}
}
