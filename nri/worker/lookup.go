package worker

import (
	"time"

	"github.com/rekindle-dev/rekindle/nri/phase"
	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/fingerprint"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/match"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// findForRequest answers a request without a name, and never captures for it. An automatic snapshot is
// made once, when a cold start first becomes warm. Later the container may hold a client's data or claimed work.
func (w *Worker) findForRequest() exchange.Answer {
	onlyByName := w.plan.Request.Mode == settings.ModeManual || w.plan.Insists()
	if !onlyByName && w.lifecycleChanged() {
		return refusal(reason.ConfigurationChanged.Because(
			"its ClusterLifecycle has changed since its start, so it is like no new one; restart the pod, or use `rekindle bake`"))
	}
	// A claim ends after its commit, so in this order one of the two is seen.
	replica, underway := w.pool.Capturer.Underway(w.plan, w.result)
	snap, miss := w.snapshotForReplica()
	if miss == nil {
		return w.success(snap)
	}
	if onlyByName {
		return refusal(miss)
	}
	if err := w.checkPossible(); err != nil {
		return refusal(err)
	}
	if !w.state.Warm {
		w.pool.Capturer.NoteUse(w.plan, w.result) // so that a bake is captured, however many went unused before
		return waiting(w.awaiting)
	}
	if underway {
		time.AfterFunc(pollPeriod, w.Wake)
		return exchange.Answer{Outcome: reason.Capturing.Because("pod %s, which is alike, is being captured", replica)}
	}
	// What stopped the container's own capture is likely to stop the next one's too.
	if w.state.Last.Verdict == phase.Refused && !w.result.Restored {
		return refusal(w.state.Outcome())
	}
	return refusal(reason.InService.Because("%v. A container that has been in service is not captured automatically, "+
		"because it may hold a client's data or claimed work. The next cold start is captured, "+
		"or `rekindle bake` makes a snapshot from a fresh pod", miss))
}

func (w *Worker) lifecycleChanged() bool {
	spec := w.pool.Cluster.Lifecycles()[w.plan.Request.LifecycleName()]
	return !w.plan.Lifecycle.Equal(fingerprint.LifecycleSpec(spec))
}

// snapshotForReplica finds the snapshot that a new pod like this one would restore.
func (w *Worker) snapshotForReplica() (store.Snapshot, error) {
	if w.result.Fingerprint == nil {
		return store.Snapshot{}, w.result.Outcome
	}
	source := w.plan.Request.RestoreFrom
	query := w.plan.Query(w.result)
	if source != nil {
		query.Owner = w.pool.Cluster.Owner(query.Namespace, source.Name) // the plan's is as old as the container
	}
	snap, err := w.pool.Store.Find(w.plan.Request, query)
	if err != nil {
		return snap, err
	}
	// The container may have written to its volumes since its create.
	bundle, err := w.dir.OpenBundle(w.plan, w.result.Runc, w.pool.Store)
	if err != nil {
		return snap, err
	}
	drift := match.Drift(w.plan.Describe(w.result, bundle, match.Use{Automatic: source == nil}), snap.Manifest)
	if len(drift) > 0 {
		return snap, reason.SnapshotMismatch.Because("snapshot %s would not fit a new pod: %s", snap.ID, drift)
	}
	return snap, nil
}
