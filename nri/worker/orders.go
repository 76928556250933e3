package worker

import (
	"cmp"
	"strings"
	"time"

	"github.com/rekindle-dev/rekindle/nri/phase"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// lookAtProbe applies Warmed once the container's own probe has passed.
func (w *Worker) lookAtProbe() {
	w.HoldClients()
	w.noteFirstSight()
	if awaiting := w.ownReadiness(); awaiting != "" {
		w.awaiting = awaiting
		return
	}
	w.keepClients()
	w.stopOwnProbe()
	w.apply(w.warmed())
}

// warmed gathers the orders that are due now that the container is warm.
func (w *Worker) warmed() phase.Warmed {
	name := w.checkpointName()
	event := phase.Warmed{Name: name, Instead: w.state.Last}
	if w.result.Restored {
		event.WarmUp = w.result.SourceWarmUp
		event.Instead = resultNow(phase.Skipped, w.result.Outcome)
	} else {
		event.WarmUp = time.Since(w.container.Started())
		event.Awaited = new(w.releaseOf(w.plan.Settings))
	}
	if event.Instead.At.IsZero() {
		event.Instead = resultNow(phase.Skipped, *cmp.Or(w.plan.Refusal, new(notRequested())))
	}

	// A crash must not replace the pod's snapshot of that name with one of a fresh process.
	if name != "" {
		if earlier, found := w.findOwnSnapshot(func(s store.Snapshot) bool { return s.Name == name }); found {
			event.Instead = w.succeeded(earlier)
			name = ""
		}
	}
	if !w.container.Running() {
		return event
	}
	if name != "" || w.automatic() {
		first := w.newOrder(name, w.plan.Settings)
		first.Automatic = w.automatic()
		first.First = true
		event.Orders = append(event.Orders, first)
	}
	event.Orders = append(event.Orders, w.ordersAwaitingProbe()...)
	return event
}

// findOwnSnapshot looks among the snapshots of this container, and of those that it has replaced in its pod.
func (w *Worker) findOwnSnapshot(wanted func(store.Snapshot) bool) (store.Snapshot, bool) {
	return w.findSnapshot(func(s store.Snapshot) bool { return s.PodUID == w.pod.UID && s.Container == w.name && wanted(s) })
}

// lookAtAnnotation orders a capture when the pod's checkpoint annotation has changed.
func (w *Worker) lookAtAnnotation() {
	name := w.checkpointName()
	if w.pool.Cluster.Pod(w.pod) == nil || name == w.state.Name {
		return
	}
	if name == "" {
		w.apply(phase.NameRemoved{})
	} else {
		w.apply(phase.Ordered{Order: w.newOrder(name, w.plan.Settings)})
	}
}

// checkpointName returns the name that the pod asks for a capture under, which is "" for none.
func (w *Worker) checkpointName() string {
	if w.plan.Unselected() {
		return ""
	}
	if pod := w.pool.Cluster.Pod(w.pod); pod != nil {
		return strings.TrimSpace(pod.Annotations[settings.AnnotationCheckpoint])
	}
	return w.plan.Request.Checkpoint
}

func (w *Worker) automatic() bool {
	return w.plan.Request.Mode == settings.ModeAuto && !w.result.Restored && !w.plan.Unselected()
}

func (w *Worker) newOrder(name string, chosen settings.Container) phase.Order {
	return phase.Order{Name: name, Settings: chosen, Release: w.releaseOf(chosen)}
}

// releaseOf gives a bake's pod no action. It would begin real work, and be deleted in the middle of it.
func (w *Worker) releaseOf(chosen settings.Container) phase.Release {
	release := phase.Release{Timeout: chosen.CheckpointTimeout()}
	if !w.plan.Facts.Bake {
		release.Action = chosen.Lifecycle.PostCheckpoint
	}
	return release
}
