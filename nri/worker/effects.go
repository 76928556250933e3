package worker

import (
	"context"
	"reflect"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/rekindle-dev/rekindle/hooks"
	"github.com/rekindle-dev/rekindle/nri/phase"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/capture"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

const (
	// shutdownGrace is how long a daemon that is stopping goes on trying to thaw and release an application.
	shutdownGrace = 5 * time.Second
	thawPeriod    = 200 * time.Millisecond
)

// start begins an effect. unrecorded is the error if the state could not be put on record.
func (w *Worker) start(effect phase.Effect, unrecorded error) {
	c := w.capture
	switch effect {
	case phase.Check:
		c = w.newCapture()
		w.step(func() error { return w.check(c) }, func() phase.Event { return phase.Accepted{At: time.Now()} })
	case phase.Wait:
		w.log.Info("queued")
		w.step(func() error { return c.job.Wait(c.ctx) }, func() phase.Event { return phase.Dequeued{} })
	case phase.Quiesce:
		// A probe's connection or command must not end up in the snapshot.
		w.stopProbes(func(_ string, p *probing) bool { return !p.passed.Load() })
		w.log.Info("capturing")
		w.step(func() error { return quiesce(c, unrecorded) }, func() phase.Event { return phase.Quiesced{} })
	case phase.Dump:
		c.frozenAt = time.Now()
		if c.order.Keep {
			w.step(func() error { return c.party.dump(c.job.(*capture.Job)) }, func() phase.Event { return w.kept(c.party) })
		} else {
			w.step(c.job.Dump, func() phase.Event { return phase.Dumped{} })
		}
	case phase.Thaw:
		w.background(func() phase.Event { return w.thaw(c) })
	case phase.Deliver:
		owed := *w.state.Owed
		w.background(func() phase.Event { return w.deliver(owed) })
	case phase.Commit:
		w.background(func() phase.Event { return w.commit(c) })
	case phase.CountStart:
		w.countStart()
	case phase.CountCapture:
		w.pool.Metrics.Considered(w.workload(), w.state.Last.Outcome.Reason)
	case phase.Discard:
		w.discardCapture()
	case phase.EndWatch:
		w.endWatch()
	}
}

// background runs an effect beside the worker, which stays free to cancel it.
func (w *Worker) background(effect func() phase.Event) {
	w.underWay++
	go func() { w.ended <- effect() }()
}

// step runs a step of the capture that can fail.
func (w *Worker) step(work func() error, done func() phase.Event) {
	untouched := w.state.Owed == nil
	c := w.capture
	w.background(func() phase.Event {
		err := recovering(work)
		if err == nil {
			return done()
		}
		if c != nil && c.party != nil {
			c.party.fail(w.name, err)
		}
		if untouched && w.daemonStopping() {
			return nil // the next daemon takes the order up
		}
		return phase.Failed{Result: w.failed(err)}
	})
}

// quiesce pauses no application that the next daemon would not know to release.
func quiesce(c *runningCapture, unrecorded error) error {
	if unrecorded != nil {
		return unrecorded
	}
	if c.ctx.Err() != nil {
		return context.Cause(c.ctx)
	}
	return c.job.Quiesce(c.ctx)
}

// withGrace returns a context that ends a while after the container or the daemon has.
func (w *Worker) withGrace() (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(context.Background())
	stop := context.AfterFunc(w.alive, func() { time.AfterFunc(shutdownGrace, cancel) })
	return ctx, func() {
		stop()
		cancel()
	}
}

// thaw never gives up on a container that lives. c is nil if an earlier daemon froze it.
func (w *Worker) thaw(c *runningCapture) phase.Event {
	ctx, cancel := w.withGrace()
	defer cancel()
	try := func() error { return capture.Thaw(w.dir) }
	if c != nil {
		try = c.job.Thaw
	}
	var logged sync.Once
	gaveUp := wait.PollUntilContextCancel(ctx, thawPeriod, true, func(context.Context) (thawed bool, _ error) {
		err := recovering(try)
		if err != nil {
			logged.Do(func() { w.log.Error("the container is still frozen; trying again", "error", err) })
		}
		if err != nil && c != nil {
			c.job.Yield()
		}
		return err == nil, nil
	})
	if gaveUp != nil {
		return nil
	}
	if c != nil && c.job.Froze() {
		freeze := time.Since(c.frozenAt)
		w.pool.Metrics.Froze(freeze)
		if c.order.First {
			w.firstFreeze = freeze
		}
		w.log.Info("thawed", "freezeSeconds", freeze.Seconds())
	}
	return phase.Thawed{}
}

// deliver gives the container its GPU back, runs postCheckpoint, and then lets the container's first clients in.
func (w *Worker) deliver(owed phase.Release) phase.Event {
	defer w.hold().Release()
	w.returnGPU()
	err := w.runAction(owed.Action, owed)
	if err == nil {
		return phase.Released{}
	}
	if w.alive.Err() != nil {
		return nil // it is owed by the next daemon, or to nobody
	}
	// A mistake in a request must not leave the application paused.
	if own := w.releaseOf(w.plan.Settings).Action; !reflect.DeepEqual(owed.Action, own) {
		LogFailure("release an application by its own postCheckpoint", w.runAction(own, owed))
	}
	return phase.Released{Failure: err.Error()}
}

func (w *Worker) returnGPU() {
	err := recovering(func() error { return capture.ReturnGPU(w.dir) })
	if err == nil {
		return
	}
	lost := reason.GPULost.Because("%v", err)
	w.log.Error("gpu", "reason", lost.Reason, "message", lost.Message)
	w.pool.Go(func(ctx context.Context) {
		LogFailure("send an event", w.pool.Reporter.WarnOfPod(ctx, w.pod, lost.About(w.name)))
	})
}

func (w *Worker) runAction(action *hooks.Action, owed phase.Release) error {
	ctx, endGrace := w.withGrace()
	defer endGrace()
	ctx, cancel := context.WithTimeout(ctx, owed.Timeout)
	defer cancel()
	return recovering(func() error { return action.Run(ctx, w.target, owed.Event) })
}

func (w *Worker) commit(c *runningCapture) phase.Event {
	var snap store.Snapshot
	err := recovering(func() (err error) {
		snap, err = c.job.Commit()
		return err
	})
	if err != nil {
		return phase.Committed{Result: w.failed(err)}
	}
	if snap.Owned() && w.pool.Cluster.Withdrawn(snap.Request) {
		LogFailure("remove a snapshot that is no longer wanted", w.pool.Store.Remove(snap))
		return phase.Committed{Result: resultNow(phase.Refused, withdrawn())}
	}
	w.pool.Committed()
	return phase.Committed{Result: w.succeeded(snap)}
}

func (w *Worker) countStart() {
	outcome := w.result.Outcome
	w.pool.Metrics.Started(w.workload(), outcome.Reason, w.result.Duration, w.result.Waited)
	if w.result.Restored {
		w.countRestore()
	}
	w.log.Info("start", "reason", outcome.Reason, "message", outcome.Message, "snapshot", w.result.Snapshot)
}
