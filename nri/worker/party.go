package worker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rekindle-dev/rekindle/nri/phase"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/capture"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// A party is the containers of a pod that are kept together. Each worker takes its own order as far as the dump, and
// the pod's stop makes one dump of them all.
type party struct {
	// ctx ends with the first failure, or with the grace period.
	ctx      context.Context
	cancel   context.CancelCauseFunc
	deadline time.Time
	state    snapshot.StateRef
	members  []*Worker
	// quiesced gets each member's job, and done each member whose order has ended.
	quiesced chan *capture.Job
	done     chan *Worker
	// verdict and err are set before dumped is closed.
	dumped  chan struct{}
	verdict store.Verdict
	err     error
}

// keepTogether returns once the members have been ended, or else once they run on as before. ctx has a deadline.
func (p *Pool) keepTogether(ctx context.Context, state snapshot.StateRef, members []*Worker) (store.Verdict, error) {
	all := &party{
		state: state, members: members, dumped: make(chan struct{}),
		quiesced: make(chan *capture.Job, len(members)), done: make(chan *Worker, len(members)),
	}
	all.deadline, _ = ctx.Deadline()
	all.ctx, all.cancel = context.WithCancelCause(ctx)
	defer all.cancel(nil)
	for _, w := range members {
		w.party.Store(all)
		w.Wake()
	}
	all.err = recovering(func() (err error) {
		all.verdict, err = all.keep()
		return err
	})
	all.cancel(all.err)
	close(all.dumped)
	if all.err != nil {
		all.awaitMembers()
	}
	return all.verdict, all.err
}

func (all *party) keep() (store.Verdict, error) {
	jobs, err := all.awaitJobs()
	if err != nil {
		return store.Verdict{}, err
	}
	return capture.Keep(all.ctx, jobs)
}

// awaitJobs gives up if a member exits, as all seem to when the daemon stops. From the freeze on, only the deadline counts.
func (all *party) awaitJobs() (jobs []*capture.Job, _ error) {
	for _, w := range all.members {
		defer context.AfterFunc(w.alive, func() { all.fail(w.name, errors.New("it has exited")) })()
	}
	for len(jobs) < len(all.members) {
		select {
		case job := <-all.quiesced:
			jobs = append(jobs, job)
		case <-all.ctx.Done():
			return nil, context.Cause(all.ctx)
		}
	}
	return jobs, nil
}

// awaitMembers waits for each thaw and postCheckpoint, so that the stop signal finds the application as it was.
func (all *party) awaitMembers() {
	const patience = 30 * time.Second
	late := time.After(patience)
	pending := map[*Worker]bool{}
	for _, w := range all.members {
		pending[w] = true
	}
	for _, w := range all.members {
		for pending[w] {
			select {
			case done := <-all.done:
				pending[done] = false
			case <-w.alive.Done():
				pending[w] = false
			case <-late:
				return
			}
		}
	}
}

func (all *party) fail(container string, cause error) {
	all.cancel(fmt.Errorf("container %q: %w", container, cause))
}

// adapt makes a capture one for the pod's state.
func (all *party) adapt(request *capture.Request) {
	request.KeptIn = &all.state
	request.LongestFreeze = max(time.Until(all.deadline), time.Nanosecond)
	request.Result.Obstacle = request.Result.KeepObstacle
}

// dump is a member's part in the one dump.
func (all *party) dump(job *capture.Job) error {
	all.quiesced <- job
	<-all.dumped
	return all.err
}

// lookAtStop gives the order to keep, and tells the party when that has ended.
func (w *Worker) lookAtStop() {
	if all := w.party.Load(); all != w.joined && !w.state.Keeping() {
		w.joined = all
		order := w.newOrder("", w.plan.Settings)
		order.Keep = true
		w.apply(phase.Ordered{Order: order})
	}
	if w.joined != w.left && !w.state.Keeping() {
		w.left = w.joined
		w.left.fail(w.name, errors.New("it does not run as one that can be saved")) // unless there is a cause already
		w.left.done <- w
	}
}

func (w *Worker) kept(all *party) phase.Event {
	outcome := reason.Captured.Because("it was saved for its successor")
	for _, c := range all.verdict.Containers {
		if c.ID == w.id {
			outcome.Message += fmt.Sprintf(" in snapshot %s, of %d MiB", c.SnapshotID, c.Bytes>>20)
		}
	}
	return phase.Kept{Result: resultNow(phase.Succeeded, outcome)}
}
