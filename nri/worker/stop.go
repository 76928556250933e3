package worker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"

	"github.com/rekindle-dev/rekindle/nri/handoff"
	"github.com/rekindle-dev/rekindle/nri/kube"
	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/container/record"
	"github.com/rekindle-dev/rekindle/plugin/podspec"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
)

// stopPeriod paces a stop's looks at what the daemon has in memory, and retryPeriod its tries of the API server.
const (
	stopPeriod  = 2 * time.Millisecond
	retryPeriod = 100 * time.Millisecond
)

// ErrAskAgain is for a request that this daemon cannot answer, and the next try or the next daemon may.
var ErrAskAgain = errors.New("rekindled is starting or stopping")

// A stop is the end of a pod that keeps its state.
type stop struct {
	// asked has the IDs of the containers whose preStop is over.
	asked sync.Map
	// decided is closed once the pod has been kept, or may have its stop signals.
	decided chan struct{}
	kept    bool
}

// Stop answers [record.StopPath]. ctx ends if the runtime has gone.
func (p *Pool) Stop(ctx context.Context, request record.StopRequest) (none struct{}, _ error) {
	w, followed := p.Find(request.ContainerID)
	if !p.adopted.Load() {
		return none, ErrAskAgain
	}
	if !followed || !p.Cluster.Configured() {
		return none, nil
	}
	if s := p.stopOf(w.pod); s != nil {
		s.asked.Store(w.id, true)
		<-s.decided
		if s.kept {
			return none, nil
		}
	}
	if p.ctx.Err() != nil {
		return none, ErrAskAgain
	}
	// containerd sends a stop signal only once, also if kubelet has called that off.
	if result, err := w.dir.Result(); ctx.Err() != nil && err == nil {
		w.dir.MarkSignalled()
		LogFailure("pass a stop signal on", result.Runc.Repeat(request.Call))
	}
	return none, nil
}

// stopOf returns nil unless the pod is being deleted. Kubelet also stops a container that has failed a probe.
func (p *Pool) stopOf(ref kube.PodRef) *stop {
	pod := p.Cluster.Pod(ref)
	if pod == nil || pod.DeletionTimestamp == nil {
		heard := func(ctx context.Context) (_ bool, err error) {
			pod, err = p.Cluster.LivePod(ctx, ref)
			return err == nil, nil
		}
		_ = wait.PollUntilContextTimeout(p.ctx, retryPeriod, handoff.AnswerPatience, true, heard) // then there is no pod
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stops[ref] == nil && pod != nil && pod.DeletionTimestamp != nil {
		s := &stop{decided: make(chan struct{})}
		p.stops[ref] = s
		p.Go(func(context.Context) { p.runStop(s, ref, pod) })
	}
	return p.stops[ref]
}

func (p *Pool) forgetStop(ref kube.PodRef) {
	if len(p.inPod(ref)) == 0 {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.stops, ref)
	}
}

func (p *Pool) runStop(s *stop, ref kube.PodRef, pod *corev1.Pod) {
	began := time.Now()
	var outcome reason.Outcome
	err := recovering(func() (err error) {
		outcome, err = p.keepPod(s, ref, &pod)
		return err
	})
	s.kept = err == nil
	close(s.decided)
	if err != nil && p.ctx.Err() != nil {
		return // the runtime asks the next daemon
	}
	if err != nil {
		outcome = unkept(err)
	}
	slog.Info("stop", "namespace", ref.Namespace, "pod", ref.Name, "podUID", ref.UID,
		"reason", outcome.Reason, "message", outcome.Message, "seconds", time.Since(began).Seconds())
	for _, w := range p.inPod(ref) {
		w.setNote(&stateNote{outcome, true})
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(p.ctx), shutdownGrace)
	defer cancel()
	LogFailure("record a pod's stop yet", p.Keeper.Finish(ctx, pod, outcome))
	p.Committed()
	p.tell(pod, outcome)
}

func unkept(cause error) reason.Outcome {
	outcome := reason.Of(cause, reason.NotKept)
	if outcome.Reason != reason.NotWanted && outcome.Reason != reason.NoSuccessor {
		outcome.Reason = reason.NotKept
	}
	return outcome.Reason.Because("it got its stop signal, and its state was not kept: %v", cause)
}

// tell tries for a while, since no condition outlasts the pod.
func (p *Pool) tell(pod *corev1.Pod, outcome reason.Outcome) {
	var err error
	_ = wait.PollUntilContextTimeout(p.ctx, time.Second, 5*time.Minute, true, func(ctx context.Context) (bool, error) {
		err = p.Reporter.TellOfState(ctx, pod, outcome)
		return err == nil, nil
	})
	LogFailure("send an event", err)
}

// keepPod replaces pod with the version that has the controller's answer.
func (p *Pool) keepPod(s *stop, ref kube.PodRef, pod **corev1.Pod) (reason.Outcome, error) {
	if _, err := p.Store.Verdict(ref.UID); err == nil {
		return reason.Kept.Because("its state was kept"), nil // by the last daemon
	}
	key, refusal := handoff.KeyOf(*pod)
	if refusal != nil {
		return reason.Outcome{}, *refusal
	}
	grace := time.Duration(ptr.Deref((*pod).DeletionGracePeriodSeconds, 0)) * time.Second
	left := min(time.Until((*pod).DeletionTimestamp.Add(time.Second)), grace) // the API server drops parts of a second
	late := fmt.Errorf("its grace period of %v ran out; raise terminationGracePeriodSeconds", grace)
	ctx, cancel := context.WithTimeoutCause(context.Background(), left, late)
	defer cancel()
	// The waits end with the daemon too.
	waiting, stopWaiting := context.WithCancelCause(ctx)
	defer stopWaiting(nil)
	defer context.AfterFunc(p.ctx, func() { stopWaiting(ErrAskAgain) })()

	future, err := p.awaitFuture(waiting, ref, pod, min(left/2, handoff.AnswerPatience))
	if err != nil {
		return reason.Outcome{}, err
	}
	members, err := p.awaitPreStops(waiting, s, ref, *pod)
	if err != nil {
		return reason.Outcome{}, err
	}
	state, err := p.reserve(waiting, *pod)
	if err != nil {
		return reason.Outcome{}, err
	}
	delay := record.Delay{Namespace: ref.Namespace, Pod: ref.Name, PodUID: ref.UID, State: key.Name}
	place, err := p.delayEnd(delay, members[0], *pod, future)
	if err != nil {
		return reason.Outcome{}, err
	}
	<-p.Recovered
	verdict, err := p.keepTogether(ctx, state, members)
	var bytes int64
	for _, c := range verdict.Containers {
		bytes += c.Bytes
	}
	return reason.Kept.Because("its state, of %d MiB, was kept for its successor; %s", bytes>>20, place), err
}

// awaitFuture returns an error unless the controller has seen the deletion, and has said that the state is wanted.
func (p *Pool) awaitFuture(
	ctx context.Context, ref kube.PodRef, pod **corev1.Pod, patience time.Duration,
) (exchange.Future, error) {
	p.Cluster.Hurry()
	var future exchange.Future
	err := wait.PollUntilContextTimeout(ctx, stopPeriod, patience, true, func(context.Context) (bool, error) {
		if latest := p.Cluster.Pod(ref); latest != nil && latest.DeletionTimestamp != nil {
			*pod = latest
		}
		future, _ = exchange.FutureOf(ref.UID, (*pod).Annotations)
		return future.Final, nil
	})
	switch {
	case patience <= 0:
		return future, errors.New("its grace period was over; raise terminationGracePeriodSeconds, and do not delete it by force")
	case err != nil:
		return future, fmt.Errorf("the controller did not say within %v whether it has a successor; "+
			"check that rekindle-controller runs",
			patience.Round(100*time.Millisecond))
	case future.Refusal != nil:
		return future, *future.Refusal
	}
	return future, nil
}

// awaitPreStops returns the containers that run, once kubelet has asked for each.
// It asks for a sidecar only after the others have ended.
func (p *Pool) awaitPreStops(ctx context.Context, s *stop, ref kube.PodRef, pod *corev1.Pod) ([]*Worker, error) {
	var members []*Worker
	for _, w := range p.inPod(ref) {
		_, longRunning := podspec.Find(pod, w.name)
		if !longRunning || w.alive.Err() != nil || w.dir.Signalled() {
			continue
		}
		if now, err := p.CRI.Container(ctx, w.id); err != nil {
			return nil, err
		} else if now.Running() {
			members = append(members, w)
		}
	}
	inPreStop := func(w *Worker) bool {
		spec, _ := podspec.Find(pod, w.name)
		_, asked := s.asked.Load(w.id)
		return !asked && !spec.IsSidecar()
	}
	err := wait.PollUntilContextCancel(ctx, stopPeriod, true, func(context.Context) (bool, error) {
		members = slices.DeleteFunc(members, func(w *Worker) bool { return w.alive.Err() != nil })
		return !slices.ContainsFunc(members, inPreStop), nil
	})
	if err != nil {
		return nil, fmt.Errorf("waiting for the preStop of its containers: %w", context.Cause(ctx))
	}
	if len(members) == 0 {
		return nil, errors.New("none of its containers runs")
	}
	return members, nil
}

// reserve leaves half of the time for the keep itself.
func (p *Pool) reserve(ctx context.Context, pod *corev1.Pod) (state snapshot.StateRef, err error) {
	deadline, _ := ctx.Deadline()
	_ = wait.PollUntilContextTimeout(ctx, retryPeriod, time.Until(deadline)/2, true, func(ctx context.Context) (bool, error) {
		state, err = p.Keeper.Reserve(ctx, pod)
		return err == nil || handoff.IsFinal(err), nil
	})
	if err != nil && !handoff.IsFinal(err) {
		err = fmt.Errorf("its KeptState could not be written: %w", err)
	}
	return state, err
}

// delayEnd has the pod stay until its state is in the registry, unless that would only hold up a successor on this node.
// It returns a clause that tells the user.
func (p *Pool) delayEnd(delay record.Delay, member *Worker, pod *corev1.Pod, future exchange.Future) (string, error) {
	if p.Sharer == nil {
		return "only this node can restore it, as there is no registry", nil
	}
	plan, err := member.dir.Plan()
	if err != nil {
		return "", err
	}
	delay.SandboxID = plan.SandboxID
	evicted := podspec.Condition(pod, corev1.DisruptionTarget).Status == corev1.ConditionTrue
	switch {
	case evicted || p.Cluster.Cordoned():
		return "the pod goes once the registry has that", p.Records.WriteDelay(delay)
	case !future.Replaced:
		delay.Until = pod.DeletionTimestamp.Time
		return "the pod goes once the registry has that, or its grace period ends", p.Records.WriteDelay(delay)
	}
	return "it is pushed to the registry too", nil
}
