// Package status shows what became of a pod's containers, as conditions and events on the pod.
package status

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"

	"github.com/rekindle-dev/rekindle/plugin/cluster"
	"github.com/rekindle-dev/rekindle/plugin/reason"
)

// Report is the state of one selected container.
type Report struct {
	Pod                    cluster.PodRef
	Container, ContainerID string
	Created                time.Time
	// Selected names all the containers that the pod's conditions speak of.
	Selected []string

	Restore, Capture     reason.Outcome
	RestoreAt, CaptureAt time.Time
	Settled              bool
}

// Reporter sends reports in the background, and again until the API server has them.
type Reporter struct {
	cluster *cluster.Cluster
	queue   workqueue.TypedRateLimitingInterface[cluster.PodRef]

	mu   sync.Mutex
	pods map[cluster.PodRef]*podState
}

type podState struct {
	reports map[string]Report // by container ID
	unsent  []event
}

// New returns a reporter, which sends nothing until it runs.
func New(c *cluster.Cluster) *Reporter {
	backOff := workqueue.NewTypedItemExponentialFailureRateLimiter[cluster.PodRef](100*time.Millisecond, 10*time.Second)
	return &Reporter{cluster: c, queue: workqueue.NewTypedRateLimitingQueue(backOff), pods: map[cluster.PodRef]*podState{}}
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
	previous := pod.reports[report.ContainerID]
	pod.reports[report.ContainerID] = report
	if e, ok := eventOf(report, report.Restore, report.RestoreAt); ok && report.Restore != previous.Restore {
		pod.unsent = append(pod.unsent, e)
	}
	stillWaiting := report.Capture.Reason == reason.WaitingForCheckpointReadiness && previous.Capture.Reason == report.Capture.Reason
	if e, ok := eventOf(report, report.Capture, report.CaptureAt); ok && report.Capture != previous.Capture && !stillWaiting && report.Capture != report.Restore {
		pod.unsent = append(pod.unsent, e)
	}
	r.queue.Add(report.Pod)
}

// Forget drops the report of a container that has been removed.
func (r *Reporter) Forget(ref cluster.PodRef, containerID string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if pod := r.pods[ref]; pod != nil {
		if delete(pod.reports, containerID); len(pod.reports) == 0 {
			delete(r.pods, ref)
		}
	}
}

// Changed makes the reporter look at a pod again.
func (r *Reporter) Changed(ref cluster.PodRef) { r.queue.Add(ref) }

// Run sends reports until ctx ends.
func (r *Reporter) Run(ctx context.Context) {
	const workers = 4
	defer context.AfterFunc(ctx, r.queue.ShutDown)()
	var running sync.WaitGroup
	for range workers {
		running.Go(func() {
			for r.syncNext(ctx) {
			}
		})
	}
	running.Wait()
}

func (r *Reporter) syncNext(ctx context.Context) bool {
	ref, shutDown := r.queue.Get()
	if shutDown {
		return false
	}
	defer r.queue.Done(ref)
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	if err := r.sync(ctx, ref); err != nil {
		if r.queue.NumRequeues(ref) == 0 {
			slog.Warn("a pod's status waits for the API server", "namespace", ref.Namespace, "pod", ref.Name, "error", err)
		}
		r.queue.AddRateLimited(ref)
	} else {
		r.queue.Forget(ref)
	}
	return true
}

func (r *Reporter) sync(ctx context.Context, ref cluster.PodRef) error {
	pod := r.cluster.Pod(ref)
	r.mu.Lock()
	state := r.pods[ref]
	if pod == nil || state == nil {
		r.mu.Unlock()
		return nil
	}
	reports, unsent := slices.Collect(maps.Values(state.reports)), state.unsent
	r.mu.Unlock()

	err := r.patch(ctx, pod, conditions(reports))
	for _, e := range unsent {
		if sendErr := r.send(ctx, pod, e); sendErr != nil {
			return errors.Join(err, sendErr)
		}
		r.mu.Lock()
		state.unsent = state.unsent[1:]
		r.mu.Unlock()
	}
	return err
}

// statusPatch merges conditions by their type. The UID keeps it off a later pod of the same name.
type statusPatch struct {
	Metadata struct {
		UID types.UID `json:"uid"`
	} `json:"metadata"`
	Status struct {
		Conditions []corev1.PodCondition `json:"conditions"`
	} `json:"status"`
}

func (r *Reporter) patch(ctx context.Context, pod *corev1.Pod, wanted []corev1.PodCondition) error {
	changed := false
	for i, condition := range wanted {
		var current corev1.PodCondition
		if at := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == condition.Type }); at >= 0 {
			current = pod.Status.Conditions[at]
		}
		if wanted[i].LastTransitionTime = current.LastTransitionTime; current.Status != condition.Status {
			wanted[i].LastTransitionTime = metav1.Now()
		}
		changed = changed || current != wanted[i]
	}
	if !changed {
		return nil
	}
	var patch statusPatch
	patch.Metadata.UID, patch.Status.Conditions = pod.UID, wanted
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	_, err = r.cluster.Client().Pods(pod.Namespace).Patch(ctx, pod.Name, types.StrategicMergePatchType, body, metav1.PatchOptions{}, "status")
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
