package restore

import (
	"fmt"
	"time"

	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/match"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// findSnapshot looks in the store, and has the daemon fill that from the registry if it may help.
func findSnapshot(c container) (snap store.Snapshot, waited time.Duration, miss error) {
	request, err := allowedRequest(c)
	if err != nil {
		return store.Snapshot{}, 0, err
	}
	query := c.plan.Query(c.result)
	snap, miss = c.store.Find(request, query)
	// Another node may have used an annotation's name again. A PodSnapshot's UID rules that out.
	settled := miss == nil && (request.RestoreFrom == nil || snap.Owned())
	if !c.plan.Shared || settled || len(query.Attempts(request)) == 0 {
		return snap, 0, miss
	}

	began := time.Now()
	remoteMiss := awaitFetch(c)
	waited = time.Since(began)
	snap, miss = c.store.Find(request, query)
	switch {
	case miss == nil && remoteMiss != nil && snap.MayBeOverwritten():
		return store.Snapshot{}, waited, fmt.Errorf(
			"the node's copy of %q is not used, because the name may have been used again: %w", snap.Name, remoteMiss)
	case miss == nil || remoteMiss == nil:
		return snap, waited, miss
	case snapshot.ProblemOf(remoteMiss) == snapshot.Absent:
		return snap, waited, fmt.Errorf("%w. The registry has none that fits", miss)
	}
	return snap, waited, remoteMiss
}

// allowedRequest narrows the pod's request to the kinds of snapshot that the rules let it have.
func allowedRequest(c container) (settings.Pod, error) {
	request := c.plan.Request
	if request.RestoreFrom != nil {
		if obstacle := c.judge(match.Use{}); obstacle != nil {
			return request, *obstacle
		}
	}
	if request.Mode != settings.ModeAuto {
		return request, nil
	}
	if obstacle := c.judge(match.Use{Automatic: true}); obstacle != nil {
		if request.RestoreFrom == nil {
			return request, *obstacle
		}
		request.Mode = settings.ModeManual
	}
	return request, nil
}
