package worker

import (
	"cmp"
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/rekindle-dev/rekindle/nri/handoff"
	"github.com/rekindle-dev/rekindle/nri/kube"
	"github.com/rekindle-dev/rekindle/nri/phase"
	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/container/record"
)

// quietWait is how long a container waits for its state before its pod tells of that. A usual move takes less.
const quietWait = 5 * time.Second

// A stateNote is what has become of a pod's state.
type stateNote struct {
	reason.Outcome
	stopping bool
}

func (w *Worker) setNote(note *stateNote) {
	w.note.Store(note)
	w.Wake()
	if w.alive.Err() != nil && note != nil && note.stopping {
		w.pool.Reporter.SetStop(w.pod, w.id, note.Outcome) // the worker may have published for the last time
	}
}

// Offer answers [record.OfferPath].
func (p *Pool) Offer(ctx context.Context, request record.OfferRequest) (record.Offer, error) {
	w, followed := p.Find(request.ContainerID)
	if !followed {
		return record.Offer{}, ErrAskAgain
	}
	if !p.Cluster.Configured() {
		return record.Offer{Cold: new(noAPIServer())}, nil
	}
	ctx, cancel := context.WithDeadline(ctx, request.Until)
	defer cancel()
	defer context.AfterFunc(p.ctx, cancel)()
	defer w.setNote(nil)
	start := handoff.Start{Container: w.name, ContainerID: w.id, Claim: request.Claim, Since: w.created}
	offer := record.Offer{Waits: new(reason.AwaitingState.Because(
		"rekindled does not have the pod, so it cannot tell whether there is state for it; check that it reaches the API server"))}
	p.Cluster.Hurry()
	pace := wait.Backoff{Duration: 10 * time.Millisecond, Factor: 1.1, Steps: 100, Cap: 500 * time.Millisecond}
	_ = pace.DelayFunc().Until(ctx, true, true, func(ctx context.Context) (done bool, _ error) { // then it waits on
		start.Pod = p.Cluster.Pod(w.pod)
		if p.Cluster.Gone(w.pod) && time.Since(w.created) > quietWait || start.Pod != nil && start.Pod.DeletionTimestamp != nil {
			offer = record.Offer{Waits: new(reason.Terminating.Because("its pod is being deleted, so any state is left to the next"))}
			return true, nil
		}
		if start.Pod != nil {
			// One that was cut off says less than the one before it.
			if next := p.Keeper.Offer(ctx, start); ctx.Err() == nil || next.Waits == nil {
				offer = next
			}
		}
		if offer.Waits != nil && time.Since(w.created) > quietWait {
			w.setNote(&stateNote{Outcome: *offer.Waits})
		}
		return offer.Waits == nil || offer.Yields, nil
	})
	if offer.Waits != nil && p.ctx.Err() != nil {
		return offer, ErrAskAgain
	}
	return offer, nil
}

func noAPIServer() reason.Outcome {
	return reason.NoSuccessor.Because("without an API server its state is not kept; set kubeconfig in the node's config")
}

// followUpOffer comes after the start of a container that keeps its state.
func (w *Worker) followUpOffer() {
	pod := w.pool.Cluster.Pod(w.pod)
	if !w.plan.Keeps() || pod == nil {
		return
	}
	if key, refusal := handoff.KeyOf(pod); refusal == nil {
		w.pool.Keeper.Soon(key)
	}
	if cold := w.result.Unresumed; cold != nil && cold.Reason == reason.StateLost && w.state.Phase == phase.Created {
		w.pool.Go(func(context.Context) { w.pool.tell(pod, *cold) })
	}
}

// keepStatus says whether the pod's state is going to be kept, or what has become of it.
func (w *Worker) keepStatus() (_ reason.Outcome, stopping bool) {
	if !w.plan.Keeps() {
		return reason.Outcome{}, false
	}
	if note := w.note.Load(); note != nil {
		return note.Outcome, note.stopping
	}
	if w.result.Refused && w.result.Outcome.Reason == reason.AwaitingState {
		return w.result.Outcome, false
	}
	if obstacle := cmp.Or(w.pool.Cluster.Disabled(), w.result.KeepObstacle); obstacle != nil {
		return obstacle.About(w.name), false
	}
	pod := w.pool.Cluster.Pod(w.pod)
	if pod == nil {
		return kube.NotStarted(), false
	}
	future, answered := exchange.FutureOf(w.pod.UID, pod.Annotations)
	switch _, refusal := handoff.KeyOf(pod); {
	case refusal != nil:
		return *refusal, false
	case future.Refusal != nil:
		return *future.Refusal, pod.DeletionTimestamp != nil
	case !answered:
		return reason.Pending.Because("the controller has not told whether it has a successor; " +
			"if this lasts, check that rekindle-controller runs"), false
	case !w.container.Running():
		return kube.NotStarted(), false
	}
	return reason.WillKeep.Because("its state is kept when it is stopped"), false
}

// YieldToState ends a container that has started while the node had no connection to containerd, if there is state that
// it should have gone on from. kubelet then makes it again. The runtime prevents such a start, unless containerd's
// config keeps the pod's annotations from it.
func (p *Pool) YieldToState(ctx context.Context, plan record.Plan) {
	_ = wait.PollUntilContextCancel(ctx, pollPeriod/4, true, func(ctx context.Context) (done bool, _ error) { // the daemon ends
		pod := p.Cluster.Pod(refOf(plan))
		if pod == nil {
			return p.Cluster.Gone(refOf(plan)) || !p.Cluster.Configured(), nil
		}
		awaits, err := p.Keeper.Awaits(ctx, pod, plan.Container)
		if !awaits {
			return err == nil, nil
		}
		return p.CRI.Kill(ctx, plan.ContainerID) == nil || p.Cluster.Gone(refOf(plan)), nil
	})
}
