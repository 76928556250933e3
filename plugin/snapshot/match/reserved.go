package match

import (
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
)

// judgeReservedPaths refuses a pod's own volume that is in the way of one of Rekindle's mounts.
func judgeReservedPaths(c Container, _ snapshot.Evidence) []Obstacle {
	var found []Obstacle
	for _, v := range c.Volumes {
		if v.Path == settings.PagesMountPoint {
			found = append(found, obstacle(reason.NotPrepared, "Rekindle needs %s; mount the volume elsewhere", v.Path))
		}
		if v.Path == settings.ControlDir && v.ReadOnly {
			found = append(found, obstacle(reason.Unsupported,
				"the pod's own volume at %s cannot be written to; make it an emptyDir, or remove it", v.Path))
		}
	}
	return found
}
