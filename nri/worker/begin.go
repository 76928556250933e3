package worker

import (
	"context"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"
	corev1 "k8s.io/api/core/v1"

	"github.com/rekindle-dev/rekindle/nri/cri"
	"github.com/rekindle-dev/rekindle/nri/idle"
	"github.com/rekindle-dev/rekindle/nri/kube"
	"github.com/rekindle-dev/rekindle/nri/phase"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/container/kernel"
	"github.com/rekindle-dev/rekindle/plugin/container/record"
	"github.com/rekindle-dev/rekindle/plugin/podspec"
	"github.com/rekindle-dev/rekindle/plugin/restore"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// begin waits for the container to start, and applies the first event: how it started, or that the daemon has restarted.
func (w *Worker) begin() error {
	if err := w.awaitStart(); err != nil {
		return err
	}
	if final, err := w.dir.Plan(); err == nil {
		w.plan = final
	}
	if err := w.awaitSelection(); err != nil {
		return err
	}
	if w.plan.Prepared() {
		guard(w.readResult)
	}
	guard(w.findTarget)
	guard(w.joinIdle)
	guard(w.watchClone)
	guard(w.followUpDamage)
	guard(w.followUpOffer)
	if !w.result.Restored && w.state.Phase != phase.Serving {
		w.pool.PodSoon(w.alive, w.pod) // a daemon that has just started may not have it yet
	}

	switch {
	case w.state.Phase != phase.Created:
		w.apply(phase.DaemonRestarted{Result: w.interruptedResult()})
	case !w.plan.Prepared():
		w.apply(phase.NotSelected{})
	case w.result.Restored:
		w.apply(phase.Restored(w.warmed()))
	default:
		w.apply(phase.StartedCold{})
	}
	return nil
}

// PodSoon returns the API server's pod, or nil. Kubelet hears of a pod at about the time that the daemon does.
func (p *Pool) PodSoon(ctx context.Context, ref kube.PodRef) *corev1.Pod {
	ctx, cancel := context.WithTimeout(ctx, 300*time.Millisecond)
	defer cancel()
	return p.Cluster.AwaitPod(ctx, ref)
}

// awaitStart returns nil once the container has started, or tried to.
func (w *Worker) awaitStart() (err error) {
	// containerd says nothing if a later plugin or its own checks reject the container.
	const longestCreation = 5 * time.Minute
	giveUp := time.Now().Add(longestCreation)
	for w.listed.Err() == nil {
		w.container, err = w.pool.CRI.Container(w.listed, w.id)
		if w.container.Running() {
			w.container, err = w.pool.CRI.Inspect(w.listed, w.id)
		}
		if w.container.Exited() {
			w.Exit()
		}
		if err == nil && (w.container.Running() || w.container.Exited()) {
			return nil
		}
		if cri.NotFound(err) && time.Now().After(giveUp) {
			w.Remove()
		}
		if w.note.Load() != nil {
			guard(w.publish)
		}
		select {
		case <-w.woken:
		case <-time.After(pollPeriod):
		case <-w.listed.Done():
		}
	}
	return w.listed.Err()
}

// awaitSelection waits for a pod that came too late for the plan. Its container starts cold, and may wait for
// postCheckpoint, which a container that is not selected must not get. Without an API server, all are selected.
func (w *Worker) awaitSelection() error {
	unsure := len(w.plan.Selected) == 0 || w.plan.Unselected()
	if !unsure || w.plan.Init || w.plan.Pod.Declared || !w.pool.Cluster.Configured() {
		return nil
	}
	pod := w.pool.Cluster.AwaitPod(w.listed, w.pod)
	if pod == nil {
		return context.Canceled
	}
	var chosen []settings.Container
	for _, name := range w.plan.Selected {
		chosen = append(chosen, settings.Container{Name: name})
	}
	w.plan.Selected = w.plan.Request.Select(podspec.Names(pod), chosen)
	spec, longRunning := podspec.Find(pod, w.name)
	w.plan.Init = !longRunning
	w.plan.Facts.Bake = longRunning && spec.Facts(w.plan.Settings).Bake
	if w.plan.Unselected() {
		w.plan.Settings = settings.Defaults(w.name)
	}
	return nil
}

// readResult learns what the runtime did.
func (w *Worker) readResult() {
	var err error
	w.result, err = w.dir.Result()
	if err != nil {
		why := w.explainMissingResult()
		w.result = record.Result{Outcome: why, Obstacle: &why, KeepObstacle: &why}
	}
}

// findTarget learns how probes and actions reach the container.
func (w *Worker) findTarget() {
	if !w.container.Running() {
		return
	}
	w.target = w.plan.Target(w.container.PID, w.container.Spec.Process.User, w.result.Runc)
	if w.result.Runc.ID == "" {
		w.target.Exec = func(ctx context.Context, argv []string) error { return w.pool.CRI.Exec(ctx, w.id, argv) }
	}
}

// joinIdle makes the container a part of its pod's sleep.
func (w *Worker) joinIdle() {
	if !w.container.Running() {
		return
	}
	namespace, _ := kernel.NamespaceOf(&w.container.Spec, specs.NetworkNamespace)
	_, err := w.dir.Result()
	member := idle.Member{Name: w.name, ID: w.id, Target: w.target, Network: string(namespace), Served: err == nil}
	w.pool.Idle.Join(w.alive, w.pod, member)
}

func (w *Worker) explainMissingResult() reason.Outcome {
	if w.plan.Refusal != nil {
		return *w.plan.Refusal
	}
	if !w.container.Running() {
		if _, interrupted, ok := restore.CleanUpAbandoned(w.pool.Records, w.plan); ok {
			return interrupted
		}
	}
	if w.container.GetStartedAt() == 0 {
		return reason.Pending.Because("it could not be started")
	}
	return reason.WrongRuntime.Because("the pod does not run on rekindle-runtime; set runtimeClassName: rekindle")
}

// interruptedResult is for a capture that the last daemon left. It may have come as far as the commit.
func (w *Worker) interruptedResult() phase.Result {
	order := w.state.Current()
	if w.state.Capturing() {
		snap, found := w.findSnapshot(func(s store.Snapshot) bool { return s.ContainerID == w.id && s.Created.After(order.Accepted) })
		if found && !order.Keep {
			return w.succeeded(snap)
		}
	}
	return interrupted()
}
