package suspend

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/kube"
	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/snapshot"
	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/workload"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/api/v1alpha1"
	"github.com/rekindle-dev/rekindle/plugin/podspec"
)

// madeBySuspend marks the PodSnapshots that the next suspend may replace.
const madeBySuspend = "rekindle.dev/made-by-suspend"

// A finder finds the snapshots that workloads come back from, and has them made where it must.
type finder struct {
	*kube.Cluster
	Options
	// repeated is set if an earlier run has taken some of the stages to zero.
	repeated bool
}

// findSnapshots asks for every snapshot while all stages still run, because a pod may not be warm without the others.
func findSnapshots(ctx context.Context, c *kube.Cluster, all []workload.Workload, options Options) ([][]snapshot.Stored, error) {
	// A pod or a node that never answers leaves half of the time for the stages.
	deadline, _ := ctx.Deadline()
	findCtx, cancel := context.WithTimeoutCause(ctx, time.Until(deadline)/2, errors.New("half of --timeout ran out"))
	defer cancel()
	s := finder{c, options, slices.ContainsFunc(all, func(w workload.Workload) bool { return Current(w) != nil })}
	return inParallel(all, func(w workload.Workload) ([]snapshot.Stored, error) {
		stored, err := s.find(findCtx, w)
		switch {
		case ctx.Err() != nil:
			return nil, fmt.Errorf("%s: %w", w, context.Cause(ctx))
		case err != nil && options.AllowCold:
			c.Say(w.String(), "it will start cold: %v", err)
		case err != nil && keepsState(w):
			return nil, fmt.Errorf("%s would lose its state: %w; --allow-cold suspends it all the same", w, err)
		case err != nil:
			return nil, fmt.Errorf("%s has no snapshot: %w; --allow-cold suspends it all the same", w, err)
		}
		return stored, nil
	})
}

func (s finder) find(ctx context.Context, w workload.Workload) ([]snapshot.Stored, error) {
	w = w.Admitted(workload.ReadAdmission(ctx, s, w.Namespace))
	if !w.OptedIn() || atZero(w) {
		return nil, nil
	}
	if keepsState(w) {
		return nil, checkKeepable(ctx, s.Cluster, w.Ref)
	}
	request, err := settings.Parse(w.Template.Annotations)
	if err != nil {
		return nil, err
	}
	for {
		loaded, err := w.LoadPods(ctx, s)
		if err != nil {
			return nil, err
		}
		pods := sources(loaded.Pods, w.Kind == workload.StatefulSet)
		switch {
		case len(pods) == 0:
			s.Say(w.String(), "it has no pod left to take a snapshot of")
			return nil, nil
		case s.AllowCold && !workload.IsReady(pods[0]):
			return nil, errors.New("none of its pods is Ready")
		}
		stored, err := s.fromPods(ctx, w, request, pods)
		if !errors.Is(err, snapshot.ErrPodGone) {
			return stored, err
		}
	}
}

func (s finder) fromPods(
	ctx context.Context, w workload.Workload, request settings.Pod, pods []*corev1.Pod,
) ([]snapshot.Stored, error) {
	if request.Mode == settings.ModeManual && request.RestoreFrom == nil {
		if s.Quiesce {
			return nil, nil // nothing would restore it, or clear it away
		}
		stored, err := s.captureByName(ctx, w, pods[0])
		if err == nil {
			s.Say(w.String(), "its mode is manual, so its pods start cold unless you give them %s: %s",
				settings.AnnotationRestoreFrom, nameFor(w))
		}
		return stored, err
	}

	// A pod that is in service cannot be captured, but that says nothing against the workload's next pod.
	var otherObstacle atomic.Bool
	found, err := inParallel(pods, func(pod *corev1.Pod) ([]snapshot.Stored, error) {
		stored, err := snapshot.Ensure(ctx, s.Cluster, pod)
		if err != nil && reason.Of(err, reason.CaptureFailed).Reason != reason.InService {
			otherObstacle.Store(true)
		}
		return stored, err
	})
	var stored []snapshot.Stored
	for _, one := range slices.Concat(found...) {
		if !slices.Contains(stored, one) {
			stored = append(stored, one)
		}
	}
	switch {
	case err != nil && len(stored) > 0:
		s.Say(w.String(), "it has a snapshot, but some of its pods may start cold: %v", err)
		return stored, nil
	case err != nil && ctx.Err() == nil && request.RestoreFrom != nil && request.RestoreFrom.Name == nameFor(w):
		return s.captureByName(ctx, w, pods[0])
	case err != nil && !otherObstacle.Load():
		s.Say(w.String(), "expect its next start to be cold: %v", err)
		return nil, nil
	}
	return stored, err
}

// sources picks a Ready pod on each node, or each Ready pod where they differ by their volumes. If
// none is Ready, the newest is waited for.
func sources(pods []*corev1.Pod, each bool) (picked []*corev1.Pod) {
	leaving := func(pod *corev1.Pod) bool { return podspec.Ended(pod) || pod.DeletionTimestamp != nil }
	pods = slices.DeleteFunc(slices.Clone(pods), leaving)
	nodes := map[string]bool{}
	for _, pod := range pods {
		if workload.IsReady(pod) && (each || !nodes[pod.Spec.NodeName]) {
			picked = append(picked, pod)
			nodes[pod.Spec.NodeName] = true
		}
	}
	if len(picked) == 0 {
		return pods[:min(len(pods), 1)]
	}
	return picked
}

func nameFor(w workload.Workload) string {
	return fmt.Sprintf("%s-%s-suspended", w.Name, strings.ToLower(string(w.Kind)))
}

// captureByName replaces the last suspend's PodSnapshot. A repeated run keeps the first one's, which
// was taken while all stages ran.
func (s finder) captureByName(ctx context.Context, w workload.Workload, pod *corev1.Pod) ([]snapshot.Stored, error) {
	wanted := snapshot.Describe(pod, nameFor(w))
	wanted.Labels = map[string]string{madeBySuspend: "true"}
	var kept []snapshot.Stored
	err := s.Await(ctx, w.String(), func() (string, error) {
		var earlier v1alpha1.PodSnapshot
		err := s.Get(ctx, client.ObjectKeyFromObject(wanted), &earlier)
		if err != nil && !meta.IsNoMatchError(err) {
			return "", client.IgnoreNotFound(err)
		}
		if s.repeated && earlier.Status.PodUID == pod.UID && meta.IsStatusConditionTrue(earlier.Status.Conditions, v1alpha1.Ready) {
			kept = snapshot.Of(&earlier)
		}
		if kept != nil || earlier.Labels[madeBySuspend] == "" {
			return "", nil // Capture says what is wrong with somebody else's
		}
		return "removing the last suspend's snapshot", client.IgnoreNotFound(s.Delete(ctx, &earlier))
	})
	if err != nil || kept != nil {
		return kept, err
	}
	err = snapshot.Capture(ctx, s.Cluster, wanted)
	if err == nil {
		snapshot.AwaitPush(ctx, s.Cluster, wanted) // its node may go once it is empty
	}
	return snapshot.Of(wanted), err
}
