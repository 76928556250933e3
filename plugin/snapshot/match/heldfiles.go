package match

import (
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
)

// judgeHeldFiles is needed because a volume that outlives the pod is not in the snapshot.
func judgeHeldFiles(c Container, _ snapshot.Evidence) []Obstacle {
	if c.Standing == nil {
		return nil
	}
	var found []Obstacle
	refuseFirst := func(paths []string, format string) {
		for _, path := range paths {
			if m, _, ok := c.Mounts.Locate(path); ok && m.Outlives() {
				found = append(found, obstacle(reason.Unsupported, format, path, m.Kind))
				return
			}
		}
	}
	refuseFirst(c.Standing.Writing, "%q is open for writing on a %s volume, which a restore cannot roll back; "+
		"close it in preCheckpoint, or move it to an emptyDir")
	refuseFirst(c.Standing.Deleted, "%q is open but was deleted from its %s volume; close it in preCheckpoint")
	return found
}
