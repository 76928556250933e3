package restore

import (
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/config"
	"github.com/rekindle-dev/rekindle/plugin/container/record"
	"github.com/rekindle-dev/rekindle/plugin/container/runc"
)

// CleanUpAbandoned ends what is left of a restore whose runtime was killed, and says so. The record
// stays until the pod's next start, which is then cold.
func CleanUpAbandoned(state record.Root, p record.Plan) (attempt record.Attempt, outcome reason.Outcome, found bool) {
	if attempt, found = state.AbandonedAttempt(p); found {
		_ = attempt.Runc.Destroy(attempt.Cgroups) // whoever comes next tries again
		outcome = reason.RestoreInterrupted.Because("the restore of snapshot %s was cut off, so the next start is cold", attempt.Snapshot)
	}
	return attempt, outcome, found
}

// BeforeDelete makes the shim's delete safe for a container whose restore was cut off.
func BeforeDelete(cfg config.Config, call runc.Call) {
	state := record.Root(cfg.StateDir)
	if p, err := state.Container(call.ID).Plan(); err == nil {
		_, _, _ = CleanUpAbandoned(state, p)
	}
}
