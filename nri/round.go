package nri

import (
	"cmp"
	"context"
	"reflect"
	"time"

	"github.com/rekindle-dev/rekindle/hooks"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/capture"
	"github.com/rekindle-dev/rekindle/plugin/container/record"
	"github.com/rekindle-dev/rekindle/plugin/podspec"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/match"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// order describes a capture.
type order struct {
	name      string
	automatic bool
	settings  settings.Container
	// first is set for the capture that follows the container's own probe, before it has worked.
	first bool

	// request is the ID of the request that gave the order, and ownProbe says that it brought a probe.
	request  string
	ownProbe bool
}

// round considers one capture. waiting says that the application expects postCheckpoint even if
// there is none.
func (g *gate) round(ctx context.Context, o order, waiting bool) (reason.Outcome, store.Snapshot) {
	var told chan error
	earlierDebt, release := g.progress.Owed, releaseOf(o.settings)
	snapshot, err := g.capture(ctx, o, capture.Request{
		Begun: func() error {
			// A probe's connection or command must not end up in the snapshot.
			g.stopProbes(func(_ string, p *probing) bool { return p.passed.Load() })
			g.progress.Owed, g.progress.Release = hooks.Failed, release
			g.progress.Outcome, g.progress.Updated = capturing(), time.Now()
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
			go func() {
				err := g.tell(release, hooks.Captured)
				g.hold().Release()
				told <- err
			}()
		},
	})
	outcome := captured(snapshot)
	if err != nil {
		snapshot, outcome = store.Snapshot{}, reason.Of(err, reason.CaptureFailed)
	} else {
		g.progress.Snapshot = snapshot.Summary(g.d.config.Registry)
	}

	begun := g.progress.Outcome.Reason == reason.Capturing
	switch {
	case err != nil && g.d.ctx.Err() != nil && !begun:
		return outcome, snapshot // with nothing on record, the next daemon takes it up
	case err != nil && g.d.ctx.Err() != nil:
		outcome = interrupted()
	case o.request != "" && !begun:
		return outcome, snapshot // which is news to the request alone
	case waiting && !begun && (outcome.Reason == reason.Skipped || outcome.Reason == reason.Disabled):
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
	if earlierDebt != "" && !reflect.DeepEqual(release.Action, g.plan.Settings.Lifecycle.PostCheckpoint) {
		g.progress.Owed, g.progress.Release = earlierDebt, nil // a request's own action has not paid it
		g.save()
	}
	return g.progress.Outcome, snapshot
}

// capture completes a request that has only its callbacks, and makes it.
func (g *gate) capture(ctx context.Context, o order, request capture.Request) (store.Snapshot, error) {
	if obstacle := cmp.Or(g.d.cluster.Disabled(), g.result.Unprepared()); obstacle != nil {
		return store.Snapshot{}, *obstacle
	}
	if o.name != "" {
		if err := g.checkName(o); err != nil {
			return store.Snapshot{}, err
		}
		request.RequestID = o.request
	}
	now, err := g.d.cri.Container(ctx, g.id)
	if err != nil {
		return store.Snapshot{}, err
	}
	request.Plan, request.Result, request.Target = g.plan, g.completeResult(), g.target
	request.Standing = func(frozen bool) match.Standing {
		traffic := g.traffic(ctx, o, frozen) // first, because it may wait
		return g.standing(now.Limits(), traffic)
	}
	if o.first {
		request.Silent = g.hold().KeptFor
	}
	request.Plan.Settings, request.Name, request.Automatic = o.settings, o.name, o.automatic
	request.Started, request.WarmUp = g.state.Started(), cmp.Or(g.progress.WarmUp, time.Since(g.state.Started()))
	if container, ok := podspec.Find(g.d.cluster.Pod(g.pod), g.name); ok {
		request.LongestFreeze = container.LongestFreeze(g.id, g.state.Started())
	}
	snapshot, err := g.d.capturer.Capture(ctx, request)
	if err == nil && g.d.cluster.Withdrawn(request.RequestID) {
		logFailure("remove a snapshot that is no longer wanted", g.d.store.Remove(snapshot))
		err = withdrawn()
	}
	if err == nil && g.d.sharer != nil {
		g.d.sharer.Captured()
	}
	return snapshot, err
}

// checkName keeps an annotation from replacing the snapshot that a PodSnapshot stands for.
func (g *gate) checkName(o order) error {
	if err := settings.CheckName(o.name); err != nil {
		return settings.Outcome(err)
	}
	_, taken := g.d.findSnapshot(g.plan, func(s store.Snapshot) bool { return s.Name == o.name && s.Owned() })
	if owner := g.d.cluster.Owner(g.pod.Namespace, o.name); (taken || owner != nil && *owner != "") && o.request == "" {
		return reason.InvalidSettings.Because("%s: the name %q belongs to a PodSnapshot; delete that, or choose another name", settings.AnnotationCheckpoint, o.name)
	}
	return nil
}

func capturing() reason.Outcome { return reason.Capturing.Because("it is being captured") }

func interrupted() reason.Outcome {
	return reason.CaptureInterrupted.Because("rekindled stopped during the capture; the next container that starts cold is captured")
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
func (d *daemon) capturedEarlier(p record.Plan, name string) (store.Snapshot, bool) {
	if name == "" {
		return store.Snapshot{}, false
	}
	return d.findSnapshot(p, func(s store.Snapshot) bool {
		return s.Name == name && s.PodUID == p.Pod.UID && s.Container == p.Container
	})
}

func (d *daemon) capturedSince(p record.Plan, since time.Time) (store.Snapshot, bool) {
	return d.findSnapshot(p, func(s store.Snapshot) bool { return s.ContainerID == p.ContainerID && s.Created.After(since) })
}

func (d *daemon) findSnapshot(p record.Plan, wanted func(store.Snapshot) bool) (store.Snapshot, bool) {
	snapshots, err := d.store.In(p.Pod.Namespace)
	logFailure("list snapshots", err)
	for _, s := range snapshots {
		if s.Unreadable == nil && wanted(s) {
			return s, true
		}
	}
	return store.Snapshot{}, false
}
