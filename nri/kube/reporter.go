package kube

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
)

// Report is the state of one container.
type Report struct {
	Pod                    PodRef
	Container, ContainerID string
	Created                time.Time
	// Selected names all the containers that the pod's conditions speak of.
	Selected []string

	Restore, Capture     reason.Outcome
	RestoreAt, CaptureAt time.Time
	// Push is about the snapshot that the container was captured in.
	Push    reason.Outcome
	Settled bool
	// Keep is about the pod's state, if it keeps that. Stopping is set if it tells of the pod's stop.
	Keep     reason.Outcome
	Stopping bool
	Detail   exchange.ContainerReport
	// Passed is when the readiness probe last passed while kubelet waited for it. It is zero unless the pod has a clone.
	Passed time.Time
}

// Reporter sends reports in the background, and again until the API server has them.
type Reporter struct {
	cluster *Cluster
	queue   Queue[PodRef]

	mu   sync.Mutex
	pods map[PodRef]*podState
}

type podState struct {
	reports map[string]Report // by container ID
	unsent  []event
	// sleep is zero for a pod that has never asked to sleep.
	sleep reason.Outcome
}

// NewReporter returns a reporter, which sends nothing until it runs.
func NewReporter(c *Cluster) *Reporter {
	return &Reporter{cluster: c, queue: NewQueue[PodRef](100*time.Millisecond, 10*time.Second), pods: map[PodRef]*podState{}}
}

// Set replaces a container's report.
func (r *Reporter) Set(report Report) {
	if !r.cluster.Configured() {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	pod := r.pods[report.Pod]
	if pod == nil {
		pod = &podState{reports: map[string]Report{}}
		r.pods[report.Pod] = pod
	}
	said := pod.reports[report.ContainerID].events()
	for _, e := range report.events() {
		if !slices.ContainsFunc(said, func(earlier event) bool { return earlier.key == e.key }) {
			said = append(said, e)
			pod.unsent = append(pod.unsent, e)
		}
	}
	pod.reports[report.ContainerID] = report
	r.queue.Add(report.Pod)
}

// SetStop adds to the report of a container that has exited what has become of its pod's state.
func (r *Reporter) SetStop(ref PodRef, containerID string, outcome reason.Outcome) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if pod := r.pods[ref]; pod != nil && pod.reports[containerID].ContainerID != "" {
		report := pod.reports[containerID]
		report.Keep, report.Stopping = outcome, true
		pod.reports[containerID] = report
		r.queue.Add(ref)
	}
}

// SetSleep says whether a pod sleeps, and why. That is dropped while none of its containers has a report.
func (r *Reporter) SetSleep(ref PodRef, outcome reason.Outcome) {
	r.mu.Lock()
	defer r.mu.Unlock()
	pod := r.pods[ref]
	if pod == nil || pod.sleep == outcome {
		return
	}
	pod.sleep = outcome
	if outcome.Reason == reason.CannotSleep || outcome.Reason == reason.WakeFailed {
		pod.unsent = append(pod.unsent, podEvent(ref.UID, outcome))
	}
	r.queue.Add(ref)
}

// Forget drops the report of a container that has been removed.
func (r *Reporter) Forget(ref PodRef, containerID string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	pod := r.pods[ref]
	if pod == nil {
		return
	}
	delete(pod.reports, containerID)
	if len(pod.reports) == 0 {
		delete(r.pods, ref)
	}
}

// Changed makes the reporter look at a pod again.
func (r *Reporter) Changed(ref PodRef) { r.queue.Add(ref) }

// Run sends reports until ctx ends.
func (r *Reporter) Run(ctx context.Context) {
	const atOnce = 4
	r.queue.Run(ctx, atOnce, func(ctx context.Context, ref PodRef) error {
		ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
		defer cancel()
		err := r.sync(ctx, ref)
		if err != nil && !r.queue.Failing(ref) {
			slog.Warn("a pod's status waits for the API server", "namespace", ref.Namespace, "pod", ref.Name, "error", err)
		}
		return err
	})
}

func (r *Reporter) sync(ctx context.Context, ref PodRef) error {
	pod := r.cluster.Pod(ref)
	r.mu.Lock()
	state := r.pods[ref]
	if pod == nil || state == nil {
		r.mu.Unlock()
		return nil
	}
	reports := slices.Collect(maps.Values(state.reports))
	unsent, sleep := state.unsent, state.sleep
	r.mu.Unlock()

	report := podReport(pod.UID, reports)
	keepFirstStarts(report, exchange.Report(string(pod.UID), pod.Annotations))
	annotations := reportAnnotation(report)
	if value := nudge(pod, reports); value != "" {
		annotations[exchange.NudgeKey] = &value
	}
	all := conditions(reports)
	if sleep.Reason != "" {
		all = append(all, sumUp(reason.ConditionAsleep, reason.Idle, []reason.Outcome{sleep}))
	}
	err := r.patch(ctx, pod, annotations, all)
	for _, e := range unsent {
		if sendErr := r.send(ctx, "Pod", pod, e); sendErr != nil {
			return errors.Join(err, sendErr)
		}
		r.mu.Lock()
		state.unsent = state.unsent[1:]
		r.mu.Unlock()
	}
	return err
}
