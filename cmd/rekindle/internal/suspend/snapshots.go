package suspend

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/kube"
	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/snapshot"
	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/workload"
	"github.com/rekindle-dev/rekindle/plugin/api/v1alpha1"
	"github.com/rekindle-dev/rekindle/plugin/contract"
)

// madeBySuspend marks the PodSnapshots that the next suspend may replace.
const madeBySuspend = "rekindle.dev/made-by-suspend"

// secure makes sure that a workload has snapshots to come back from.
func secure(ctx context.Context, c *kube.Cluster, w workload.Workload) ([]snapshot.Stored, error) {
	if !w.OptedIn() || AtZero(w) {
		return nil, nil
	}
	request, err := contract.Parse(w.Template.Annotations)
	if err != nil {
		return nil, err
	}
	loaded, err := w.LoadPods(ctx, c)
	if err != nil {
		return nil, err
	}
	pods := sources(loaded.Pods, w.Kind == workload.StatefulSet)
	switch {
	case len(pods) == 0:
		c.Say(w.String(), "it has no pod left to take a snapshot of")
		return nil, nil
	case request.Mode == contract.ModeManual && request.RestoreFrom == nil:
		return captureByName(ctx, c, w, pods[0])
	}

	found := make([][]snapshot.Stored, len(pods))
	err = sideBySide(pods, func(i int, pod *corev1.Pod) (err error) {
		if found[i], err = snapshot.Ensure(ctx, c, pod); errors.Is(err, snapshot.ErrPodGone) {
			return nil
		}
		return err
	})
	var stored []snapshot.Stored
	for _, s := range slices.Concat(found...) {
		if !slices.Contains(stored, s) {
			stored = append(stored, s)
		}
	}
	if err != nil && len(stored) > 0 && ctx.Err() == nil {
		c.Say(w.String(), "it has a snapshot, but some of its pods will start cold: %v", err)
		return stored, nil
	}
	return stored, err
}

// sources picks a Ready pod on each node, or each Ready pod where they differ by their volumes. If
// none is Ready, the newest is waited for.
func sources(pods []*corev1.Pod, each bool) (picked []*corev1.Pod) {
	pods = slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return workload.Ended(pod) || pod.DeletionTimestamp != nil })
	nodes := map[string]bool{}
	for _, pod := range pods {
		if workload.Condition(pod, corev1.PodReady).Status == corev1.ConditionTrue && (each || !nodes[pod.Spec.NodeName]) {
			picked, nodes[pod.Spec.NodeName] = append(picked, pod), true
		}
	}
	if len(picked) == 0 {
		return pods[:min(len(pods), 1)]
	}
	return picked
}

// captureByName serves a workload that restores nothing unasked. Asking is left to its owner.
func captureByName(ctx context.Context, c *kube.Cluster, w workload.Workload, pod *corev1.Pod) ([]snapshot.Stored, error) {
	s := snapshot.Describe(pod, fmt.Sprintf("%s-%s-suspended", w.Name, strings.ToLower(string(w.Kind))))
	s.Labels = map[string]string{madeBySuspend: "true"}
	err := c.Await(ctx, w.String(), func() (string, error) {
		var earlier v1alpha1.PodSnapshot
		if err := c.Get(ctx, client.ObjectKeyFromObject(s), &earlier); err != nil && !meta.IsNoMatchError(err) {
			return "", client.IgnoreNotFound(err)
		}
		if earlier.Labels[madeBySuspend] == "" {
			return "", nil // Capture says what is wrong
		}
		return "removing the last suspend's snapshot", client.IgnoreNotFound(c.Delete(ctx, &earlier))
	})
	if err == nil {
		err = snapshot.Capture(ctx, c, s)
	}
	if err == nil {
		c.Say(w.String(), "its mode is manual, so its pods start cold unless you give them %s: %s", contract.AnnotationRestoreFrom, s.Name)
	}
	return snapshot.Of(s), err
}
