package worker

import (
	"context"
	"slices"
	"time"

	"github.com/rekindle-dev/rekindle/nri/phase"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/capture"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/fingerprint"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/match"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// captureJob is what a worker uses of a [capture.Job], once that is checked.
type captureJob interface {
	Wait(context.Context) error
	Quiesce(context.Context) error
	Dump() error
	Froze() bool
	Thaw() error
	Yield()
	Commit() (store.Snapshot, error)
	Close(calledOff bool) error
}

// runningCapture is what the effects of one order share. They use it one after another.
type runningCapture struct {
	order  phase.Order
	warmUp time.Duration
	// ctx ends if the order is called off.
	ctx    context.Context
	cancel context.CancelFunc
	// job is nil if the order was refused before there was one.
	job      captureJob
	frozenAt time.Time
	callers  callers
	// party is nil unless the order is to keep, and this daemon has given it.
	party *party
	// maySleep is nil until the pod has been woken.
	maySleep func()
}

func (w *Worker) newCapture() *runningCapture {
	order := w.state.Current()
	c := &runningCapture{order: order, warmUp: w.state.WarmUp, callers: callers{}}
	if !w.state.Warm {
		c.warmUp = time.Since(w.container.Started())
	}
	c.ctx, c.cancel = context.WithCancel(w.alive)
	if order.Keep && w.joined != nil {
		c.party = w.joined
		context.AfterFunc(c.party.ctx, c.cancel)
	}
	w.capture = c
	return c
}

// cancelIfUnwanted keeps a request that has been given up from sitting out the queue or a preCheckpoint.
func (w *Worker) cancelIfUnwanted() {
	if w.capture == nil || w.capture.order.Request == "" {
		return
	}
	id := w.capture.order.Request
	pod := w.pool.Cluster.Pod(w.pod)
	if pod != nil && !isAsked(pod, id) || w.pool.Cluster.Withdrawn(id) {
		w.capture.cancel()
	}
}

func (w *Worker) discardCapture() {
	c := w.capture
	if c == nil {
		return
	}
	w.capture = nil
	defer c.cancel()
	if c.maySleep != nil {
		defer c.maySleep()
	}
	if c.job != nil {
		LogFailure("clean up after a capture", recovering(func() error { return c.job.Close(c.ctx.Err() != nil) }))
	}
}

// disabledError is the refusal under the node's or the cluster's switch.
type disabledError struct{ reason.Outcome }

func (e disabledError) Unwrap() error { return e.Outcome }

// checkPossible refuses a container that no order could capture.
func (w *Worker) checkPossible() error {
	if off := w.pool.Cluster.Disabled(); off != nil {
		return disabledError{*off}
	}
	if obstacle := w.result.Unprepared(); obstacle != nil {
		return *obstacle
	}
	return nil
}

func (w *Worker) check(c *runningCapture) error {
	order := c.order
	if order.Keep && c.party == nil {
		return interrupted().Outcome // the runtime asks again
	}
	if err := w.checkName(order); err != nil {
		return err
	}
	if err := w.checkPossible(); err != nil {
		return err
	}
	if err := w.awaitPod(c); err != nil {
		return err
	}
	c.maySleep = w.pool.Idle.KeepAwake(w.pod, "a capture")
	now, err := w.pool.CRI.Container(c.ctx, w.id)
	if err != nil {
		return err
	}
	request := capture.Request{
		Plan: w.plan, Result: w.result, Target: w.target, Started: w.container.Started(), WarmUp: c.warmUp,
		Name: order.Name, Automatic: order.Automatic, RequestID: order.Request, LogPath: w.container.GetLogPath(),
		Standing: func(frozen bool) match.Standing { return w.standing(c, now.Limits(), frozen) },
		Probed:   func() bool { return w.stillProbed(c) },
	}
	request.Plan.Settings = order.Settings
	if order.First {
		request.Held = w.hold().KeptFor
	}
	if spec, declared := w.spec(); declared {
		request.LongestFreeze = spec.LongestFreeze(w.id, w.container.Started())
		// A container from before an upgrade may have no facts on record, and can still be captured by name.
		if !w.result.Evidence.Recorded {
			request.Result.Facts = spec.Facts(w.plan.Settings)
		}
	}
	if order.Keep {
		c.party.adapt(&request)
	}
	job := w.pool.Capturer.NewJob(request)
	c.job = job
	return job.Check(c.ctx)
}

// awaitPod is for an order that a new daemon has found on record. Without the pod, it could not tell
// whether clients have come since the last daemon's hold ended, or how long a freeze the probes allow.
func (w *Worker) awaitPod(c *runningCapture) error {
	const patience = 5 * time.Second
	holds := c.order.First && !w.result.Restored
	if holds {
		w.HoldClients()
	}
	if w.plan.Pod.Declared && w.pool.Cluster.Configured() {
		ctx, cancel := context.WithTimeout(c.ctx, patience)
		defer cancel()
		if w.pool.Cluster.AwaitPod(ctx, w.pod) == nil {
			return reason.PodUnknown.Because("rekindled does not have the pod from the API server; the next cold start is captured")
		}
	}
	if holds {
		w.noteFirstSight()
		w.keepClients()
	}
	return nil
}

// checkName keeps an annotation from replacing the snapshot that a PodSnapshot stands for.
func (w *Worker) checkName(order phase.Order) error {
	if order.Name == "" || order.Request != "" {
		return nil
	}
	if err := settings.CheckName(order.Name); err != nil {
		return settings.Outcome(err)
	}
	_, stored := w.findSnapshot(func(s store.Snapshot) bool { return s.Name == order.Name && s.Owned() })
	owner := w.pool.Cluster.Owner(w.pod.Namespace, order.Name)
	if stored || owner != nil && *owner != "" {
		return reason.InvalidSettings.Because("%s: the name %q belongs to a PodSnapshot; delete that, or choose another name",
			settings.AnnotationCheckpoint, order.Name)
	}
	return nil
}

// standing tells the rules how the container stands now.
func (w *Worker) standing(c *runningCapture, limits fingerprint.Limits, frozen bool) match.Standing {
	var traffic match.Traffic
	if !c.order.Keep {
		traffic = w.traffic(c, frozen) // first, because it may wait
	}
	pod := w.pool.Cluster.Pod(w.pod)
	return match.Standing{
		Restored: w.result.Restored, Limits: limits, Traffic: traffic,
		Terminating: pod != nil && pod.DeletionTimestamp != nil,
		Neighbours:  w.hasNeighbours(),
	}
}

// hasNeighbours goes by the pod's other workers if its spec is not known.
func (w *Worker) hasNeighbours() bool {
	if w.plan.Facts.Declared {
		return w.plan.Facts.Neighbours
	}
	return slices.ContainsFunc(w.pool.inPod(w.pod), func(other *Worker) bool { return other.name != w.name })
}

func (w *Worker) findSnapshot(wanted func(store.Snapshot) bool) (store.Snapshot, bool) {
	snapshots, err := w.pool.Store.In(w.pod.Namespace)
	LogFailure("list snapshots", err)
	for _, s := range snapshots {
		if s.Unreadable == nil && wanted(s) {
			return s, true
		}
	}
	return store.Snapshot{}, false
}
