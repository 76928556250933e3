package worker

import (
	"time"

	"github.com/rekindle-dev/rekindle/nri/phase"
	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
	"github.com/rekindle-dev/rekindle/plugin/podspec"
)

// lookAtReady times the pod's first start, once. The Ready condition forgets that time when the pod is next not Ready.
func (w *Worker) lookAtReady() {
	pod := w.pool.Cluster.Pod(w.pod)
	selected := len(w.plan.Selected) > 0 && !w.plan.Unselected()
	if w.firstStart != nil || pod == nil || !selected || w.state.Phase != phase.Serving {
		return
	}
	took, ready := podspec.ReadyAfter(pod)
	// A pod that was Ready before this daemon began may have been so more than once.
	if !ready || w.plan.Facts.Restarted || w.created.Before(w.pool.began) {
		return
	}
	if !w.result.Restored {
		took = max(0, took-w.firstFreeze).Round(time.Millisecond) // without Rekindle there would be none
		w.recordColdStart(took)
	}
	w.firstStart = &exchange.FirstStart{Restored: w.result.Restored, ReadyAfter: took}
	w.pool.Metrics.Ready(w.workload(), w.result.Restored, took)
}

// recordColdStart keeps the time with the snapshot that fits, so that it outlasts the pod, and goes with its template.
func (w *Worker) recordColdStart(took time.Duration) {
	if w.result.Fingerprint == nil {
		return
	}
	snap, miss := w.pool.Store.Find(w.plan.Request, w.plan.Query(w.result))
	if miss == nil {
		LogFailure("record a cold start", snap.RecordColdStart(w.pod.UID, took))
	}
}
