package match

import (
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
)

// judgeProbe refuses a container that nothing shows to be warm. A clone is as warm as its source was.
func judgeProbe(c Container, _ snapshot.Evidence) []Obstacle {
	restored := c.Standing != nil && c.Standing.Restored
	if !c.Capture || c.Unseen || restored || c.Settings.Probe != nil {
		return nil
	}
	if c.ProbedElsewhere {
		return []Obstacle{obstacle(reason.NoReadinessProbe,
			"its probe asks another host, which says nothing of its own process; "+
				"remove the probe's host, or add a checkpointReadinessProbe")}
	}
	if c.Probed {
		return nil
	}
	return []Obstacle{obstacle(reason.NoReadinessProbe, "nothing tells when it is warm; "+
		"add a readinessProbe or a startupProbe, or a checkpointReadinessProbe in %s", settings.AnnotationContainers)}
}
