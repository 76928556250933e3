package store

import (
	"time"

	"github.com/rekindle-dev/rekindle/plugin/snapshot"
)

// State names whether pods restore the snapshot, in the words of `rekindle snapshots`. message gives the cause if they do not.
func (s Snapshot) State() (state, message string) {
	trouble := s.Trouble()
	switch {
	case s.Damaged():
		return "Damaged", trouble.Error()
	case snapshot.ProblemOf(trouble) == snapshot.TooNew:
		return "TooNew", trouble.Error()
	case s.Unreadable != nil:
		return "Unreadable", trouble.Error()
	case s.Is(snapshot.Kept):
		return snapshot.KeptForSuccessor, ""
	case s.Retired():
		return "Retired", "an earlier release made it, and kept no evidence that a clone would be right, so no pod restores it; " +
			"the next cold start is captured anew, and `rekindle rm` removes this one"
	case trouble != nil:
		return "Quarantined", trouble.Error()
	case s.Expires() && s.Expired(time.Now()):
		return snapshot.PastMaxAge, ""
	}
	return snapshot.Usable, ""
}
