package worker

import (
	"cmp"
	"errors"
	"reflect"
	"time"

	"github.com/rekindle-dev/rekindle/nri/kube"
	"github.com/rekindle-dev/rekindle/nri/phase"
	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/capture"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/match"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// publish computes the pod's conditions and events from the state. Nothing reads them back.
func (w *Worker) publish() {
	if len(w.plan.Selected) == 0 || w.plan.Init {
		return
	}
	report := kube.Report{
		Pod: w.pod, Container: w.name, ContainerID: w.id, Created: w.created, Selected: w.plan.Selected,
		Restore:   cmp.Or(w.result.Outcome, kube.NotStarted()),
		RestoreAt: time.Unix(0, max(w.container.GetStartedAt(), w.container.GetFinishedAt())),
		CaptureAt: cmp.Or(w.state.Last.At, w.container.Started()),
		Push:      w.push,
		Passed:    w.nudges.Passed,
		Detail: exchange.ContainerReport{
			Snapshot: w.state.Snapshot, Answers: w.state.Answers, Obstacles: w.state.Last.Obstacles, FirstStart: w.firstStart,
		},
	}
	report.Capture, report.Settled = w.captureStatus()
	report.Keep, report.Stopping = w.keepStatus()
	if w.result.Restored {
		report.Detail.Snapshot = cmp.Or(w.state.Snapshot, w.result.Source)
		report.Detail.Saved = max(w.result.SourceWarmUp-w.result.Duration, 0)
	}
	if !reflect.DeepEqual(report, w.reported) {
		w.reported = report
		w.pool.Reporter.Set(report)
	}
}

// captureStatus says what became of the container's capture. It is settled if no freeze lies ahead.
func (w *Worker) captureStatus() (outcome reason.Outcome, settled bool) {
	order := w.state.Current()
	firstAhead := !w.state.Warm || order.First && order.Result == nil
	switch {
	case w.state.Phase == phase.Created || w.state.Phase == phase.Unmanaged:
		return kube.NotStarted(), false
	case w.state.Capturing() || w.state.Phase == phase.Frozen:
		return w.state.Outcome(), false
	case !firstAhead:
		return w.state.Outcome(), true
	case w.plan.Keeps() && w.result.Unprepared() == nil && w.checkpointName() == "" && !w.automatic():
		return cmp.Or(w.state.Outcome(), notRequested()), true
	case w.result.Obstacle != nil && order.Name == "":
		return cmp.Or(w.state.Outcome(), *w.result.Obstacle), true
	case !w.container.Running():
		return reason.Pending.Because("it does not run"), false
	case w.checkpointName() == "" && !w.automatic():
		return cmp.Or(w.state.Outcome(), notRequested()), true
	case !w.state.Warm && w.awaiting != "":
		return waiting(w.awaiting).Outcome, false
	}
	return reason.Pending.Because("its capture is being considered"), false
}

func (w *Worker) logOutcome(before phase.State) {
	concluded := !w.state.Last.At.Equal(before.Last.At)
	releaseFailed := w.state.ReleaseFailure != "" && before.ReleaseFailure == ""
	if (concluded || releaseFailed) && !w.state.Capturing() {
		outcome := w.state.Outcome()
		w.log.Info("capture", "reason", outcome.Reason, "message", outcome.Message)
	}
}

// lookAtPush follows the container's last snapshot into the registry.
func (w *Worker) lookAtPush() {
	if w.pool.Sharer == nil || w.state.Snapshot == nil {
		return
	}
	snap, found := w.pool.Store.Lookup(w.pod.Namespace, w.state.Snapshot.ID)
	summary := snap.Summary(w.pool.Config.Registry)
	if found && snap.Unreadable == nil && summary.Registry != w.state.Snapshot.Registry {
		w.push = snap.Sharing(w.pool.Config.Registry).Outcome()
		w.apply(phase.Pushed{Snapshot: summary})
	}
}

func resultNow(verdict phase.Verdict, outcome reason.Outcome) phase.Result {
	return phase.Result{Verdict: verdict, Outcome: outcome, At: time.Now()}
}

func (w *Worker) succeeded(snap store.Snapshot) phase.Result {
	outcome := reason.Captured.Because("captured in snapshot %s, of %d MiB", snap.ID, snap.Size>>20)
	if snap.Is(snapshot.Named) {
		outcome = reason.Captured.Because("captured as %q in snapshot %s, of %d MiB", snap.Name, snap.ID, snap.Size>>20)
	}
	result := resultNow(phase.Succeeded, outcome)
	result.Snapshot = snap.FullSummary(w.pool.Config.Registry)
	return result
}

func (w *Worker) failed(err error) phase.Result {
	if w.daemonStopping() {
		return interrupted()
	}
	_, needless := errors.AsType[capture.NeedlessError](err)
	_, disabled := errors.AsType[disabledError](err)
	if needless || disabled {
		return resultNow(phase.Skipped, reason.Of(err, reason.Skipped))
	}
	result := resultNow(phase.Refused, reason.Of(err, reason.CaptureFailed))
	refusal, _ := errors.AsType[match.Refusal](err)
	result.Obstacles = refusal.Obstacles
	return result
}

func interrupted() phase.Result {
	return resultNow(phase.Interrupted, reason.CaptureInterrupted.Because(
		"rekindled stopped during the capture; the next container that starts cold is captured"))
}

func withdrawn() reason.Outcome {
	return reason.CaptureInterrupted.Because("its snapshots have been ordered away; ask again")
}

func notRequested() reason.Outcome {
	return reason.NotRequested.Because("no capture was asked for; set %s to a name to ask for one", settings.AnnotationCheckpoint)
}
