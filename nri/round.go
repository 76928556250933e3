package nri

import (
	"cmp"
	"time"

	"github.com/rekindle-dev/rekindle/hooks"
	"github.com/rekindle-dev/rekindle/plugin/capture"
	"github.com/rekindle-dev/rekindle/plugin/cluster"
	"github.com/rekindle-dev/rekindle/plugin/contract"
	"github.com/rekindle-dev/rekindle/plugin/plan"
	"github.com/rekindle-dev/rekindle/plugin/reason"
	"github.com/rekindle-dev/rekindle/plugin/store"
)

// round considers one capture. waiting says that the application expects postCheckpoint even if
// there is none.
func (g *gate) round(name string, automatic, waiting bool) {
	var told chan error
	request := capture.Request{
		Plan: g.plan, Result: g.result, Target: g.target, Started: g.state.started(), Name: name, Automatic: automatic,
		Begun: func() error {
			g.progress.Owed, g.progress.Updated = hooks.Failed, time.Now()
			g.progress.Outcome = reason.Capturing.Because("it is being captured")
			g.log.Info("capturing")
			g.show()
			return g.dir.WriteProgress(g.progress)
		},
		Thawed: func(freeze time.Duration) {
			g.d.metrics.Froze(freeze)
			g.log.Info("thawed", "freezeSeconds", freeze.Seconds())
			g.progress.Owed = hooks.Captured
			g.save()
			told = make(chan error, 1)
			go func() { told <- g.tell(hooks.Captured) }()
		},
	}
	outcome, err := g.capture(request)
	if err != nil {
		outcome = reason.Of(err, reason.CaptureFailed)
	}
	begun := g.progress.Outcome.Reason == reason.Capturing
	switch {
	case err != nil && g.d.ctx.Err() != nil && !begun:
		return // with nothing on record, the next daemon takes it up
	case err != nil && g.d.ctx.Err() != nil:
		outcome = reason.CaptureInterrupted.Because("rekindled stopped during the capture; the next container that starts cold is captured")
	case waiting && !begun && outcome.Reason == reason.Skipped:
		g.progress.Owed = hooks.Skipped
	case waiting && !begun:
		g.progress.Owed = hooks.Failed
	}
	g.d.metrics.Considered(outcome.Reason)
	g.conclude(outcome)
	if told != nil {
		g.settleDebt(<-told)
	} else {
		g.deliver()
	}
}

func (g *gate) capture(request capture.Request) (reason.Outcome, error) {
	if obstacle := cmp.Or(g.result.Obstacle, g.progress.Unready); obstacle != nil {
		return *obstacle, nil
	}
	if request.Name != "" {
		if err := contract.CheckName(request.Name); err != nil {
			return settingsOutcome(err), nil
		}
	}
	now, err := g.d.cri.state(g.alive, g.id)
	if err != nil {
		return reason.Outcome{}, err
	}
	request.Limits = now.limits()
	if container, ok := cluster.Find(g.d.cluster.Pod(g.pod), g.name); ok {
		request.LongestFreeze = container.LongestFreeze()
	}
	snapshot, err := g.d.capturer.Capture(g.alive, request)
	return captured(snapshot), err
}

func captured(s store.Snapshot) reason.Outcome {
	if s.Name != "" {
		return reason.Captured.Because("captured as %q in snapshot %s, of %d MiB", s.Name, s.ID, s.Size>>20)
	}
	return reason.Captured.Because("captured in snapshot %s, of %d MiB", s.ID, s.Size>>20)
}

// conclude records and shows how a round ended.
func (g *gate) conclude(outcome reason.Outcome) {
	g.progress.Outcome, g.progress.Updated = outcome, time.Now()
	g.save()
	g.log.Info("capture", "reason", outcome.Reason, "message", outcome.Message)
	g.show()
}

func (g *gate) show() {
	g.report.Capture, g.report.CaptureAt = g.progress.Outcome, g.progress.Updated
	g.report.Settled = g.progress.Outcome.Reason != reason.Capturing
	g.publish()
}

// capturedEarlier finds the snapshot that the same pod made under a name before its container
// restarted. A crash must not replace it with one of a fresh process.
func (d *daemon) capturedEarlier(p plan.Plan, name string) (store.Snapshot, bool) {
	if name == "" {
		return store.Snapshot{}, false
	}
	return d.findSnapshot(p, func(s store.Snapshot) bool {
		return s.Name == name && s.PodUID == p.Pod.UID && s.Container == p.Container
	})
}

func (d *daemon) capturedSince(p plan.Plan, since time.Time) (store.Snapshot, bool) {
	return d.findSnapshot(p, func(s store.Snapshot) bool { return s.ContainerID == p.ContainerID && s.Created.After(since) })
}

func (d *daemon) findSnapshot(p plan.Plan, wanted func(store.Snapshot) bool) (store.Snapshot, bool) {
	snapshots, err := d.store.In(p.Pod.Namespace)
	logFailure("list snapshots", err)
	for _, s := range snapshots {
		if s.Unreadable == nil && wanted(s) {
			return s, true
		}
	}
	return store.Snapshot{}, false
}
