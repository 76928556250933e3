package worker

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/rekindle-dev/rekindle/hooks"
	"github.com/rekindle-dev/rekindle/nri/cri"
	"github.com/rekindle-dev/rekindle/nri/kube"
	"github.com/rekindle-dev/rekindle/nri/metrics"
	"github.com/rekindle-dev/rekindle/nri/phase"
	"github.com/rekindle-dev/rekindle/nri/probe"
	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/container/record"
	"github.com/rekindle-dev/rekindle/plugin/podspec"
)

// pollPeriod paces what no event tells of, such as a start that fails.
const pollPeriod = time.Second

// Worker follows one container.
type Worker struct {
	pool     *Pool
	id, name string
	pod      kube.PodRef
	created  time.Time
	dir      record.Dir
	log      *slog.Logger
	woken    chan struct{}
	clients  firstClients
	// isClone is for the pod's other workers.
	isClone atomic.Bool
	// party is set when the pod's state is to be kept. note is what the pod's condition says of that state.
	party atomic.Pointer[party]
	note  atomic.Pointer[stateNote]

	// alive ends when the container exits, and listed when it is removed. Both end with the daemon.
	alive, listed context.Context
	// Exit and Remove tell the worker of those events.
	Exit, Remove context.CancelFunc
	// replaced ends when the pod has a newer container of this name.
	replaced context.Context
	replace  context.CancelFunc

	// These are as of the container's start, and do not change afterwards. So effects may read them.
	plan      record.Plan
	result    record.Result
	container cri.Container
	target    hooks.Target

	// The rest belongs to the worker's goroutine.
	state phase.State
	// underWay counts the effects that have yet to send on ended. They send nil if the daemon's end has cut them off.
	underWay int
	ended    chan phase.Event
	// capture is nil between orders.
	capture *runningCapture
	// joined is the party that an order has been given for, and left the last one whose order has ended.
	joined, left *party
	probes       map[string]*probing
	nudges       probe.Nudges
	// awaiting says why the probe has not passed, and push where the snapshot stands with the registry.
	awaiting string
	push     reason.Outcome
	reported kube.Report
	// firstStart is nil until the pod has been Ready.
	firstStart *exchange.FirstStart
	// firstFreeze is how long the capture of a cold start kept it from being Ready.
	firstFreeze time.Duration
}

func refOf(plan record.Plan) kube.PodRef {
	return kube.PodRef{Namespace: plan.Pod.Namespace, Name: plan.Pod.Name, UID: plan.Pod.UID}
}

func newWorker(p *Pool, plan record.Plan, created time.Time) *Worker {
	w := &Worker{
		pool: p, plan: plan, id: plan.ContainerID, name: plan.Container, created: created,
		pod:    refOf(plan),
		dir:    p.Records.Container(plan.ContainerID),
		woken:  make(chan struct{}, 1),
		ended:  make(chan phase.Event),
		probes: map[string]*probing{},
		state:  phase.New(),
	}
	w.log = slog.With("namespace", w.pod.Namespace, "pod", w.pod.Name, "container", w.name, "containerID", w.id)
	w.listed, w.Remove = context.WithCancel(p.ctx)
	w.alive, w.Exit = context.WithCancel(w.listed)
	w.replaced, w.replace = context.WithCancel(context.Background())
	return w
}

// Wake makes the worker look again. Several calls at once count as one.
func (w *Worker) Wake() {
	select {
	case w.woken <- struct{}{}:
	default:
	}
}

func (w *Worker) workload() metrics.Workload {
	return metrics.Workload{Namespace: w.pod.Namespace, Name: w.plan.Facts.Workload}
}

func (w *Worker) daemonStopping() bool { return w.pool.ctx.Err() != nil }

// spec returns the container as the API server has it now.
func (w *Worker) spec() (podspec.Container, bool) {
	return podspec.Find(w.pool.Cluster.Pod(w.pod), w.name)
}

func (w *Worker) run() {
	w.state = w.readState()
	// Of a container that an earlier daemon followed, the pod shows more than is known yet.
	if w.state.Phase == phase.Created {
		w.publish()
	}
	if recovering(w.begin) == nil {
		w.serve()
	}
	w.hold().Release()
	w.cleanUp()
}

// serve returns once the container or the daemon has ended, and no effect is under way.
func (w *Worker) serve() {
	for w.alive.Err() == nil || w.underWay > 0 {
		var exited <-chan struct{}
		if w.alive.Err() == nil {
			exited = w.alive.Done()
			guard(w.look)
		}
		guard(w.publish)
		select {
		case event := <-w.ended:
			w.underWay--
			if event != nil {
				guard(func() { w.apply(event) })
			}
		case <-w.woken:
		case <-exited:
		}
	}
	if w.daemonStopping() {
		w.discardCapture()
		return
	}
	exited := reason.CaptureInterrupted.Because("the container exited before it could be captured")
	w.apply(phase.Ended{Result: resultNow(phase.Interrupted, exited)})
	w.publish()
}

// look applies what has changed outside. While an order is under way it does nothing slow, which could prolong a pause.
func (w *Worker) look() {
	w.cancelIfUnwanted()
	w.lookAtStop()
	if w.state.Phase == phase.Warming {
		w.lookAtProbe()
	}
	if w.state.Phase == phase.Serving {
		w.lookAtAnnotation()
	}
	if w.atRest() {
		w.lookAtNudges()
		w.lookAtReady()
		w.lookAtPush()
		w.lookAtRequests()
	}
}

func (w *Worker) atRest() bool { return w.underWay == 0 }

// apply takes one step of the state machine.
func (w *Worker) apply(event phase.Event) {
	before := w.state
	var effects []phase.Effect
	w.state, effects = phase.Next(before, event)
	unrecorded := writeState(w.dir, w.state)
	LogFailure("record a container's state", unrecorded)
	for _, effect := range effects {
		w.start(effect, unrecorded)
	}
	w.logOutcome(before)
}
