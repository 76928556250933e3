package match

import (
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/fingerprint"
)

// recheckConfiguration is needed because the process may have read either version of what has changed.
func recheckConfiguration(c Container, e *snapshot.Evidence) {
	changed, err := c.Fingerprint.ChangedContent(c.Mounts, c.Pod)
	if err != nil {
		changed = append(changed, "a volume that can no longer be read")
	}
	if c.Standing.Limits != fingerprint.LimitsOf(c.Spec.Linux.Resources) {
		changed = append(changed, "a limit, as the container was resized,")
	}
	e.Changed = changed
}

func judgeConfiguration(_ Container, e snapshot.Evidence) []Obstacle {
	if len(e.Changed) == 0 {
		return nil
	}
	return []Obstacle{obstacle(reason.ConfigurationChanged,
		"since the container's start, %s, so it is like no new one; the next container that starts cold is captured", e.Changed)}
}
