package workload

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rekindle-dev/rekindle/plugin/podspec"
)

// WithPods is a workload and its pods, newest first.
type WithPods struct {
	Workload
	Pods []*corev1.Pod
}

// List reads the workloads of one kind.
func List(ctx context.Context, c client.Reader, kind Kind, options ...client.ListOption) (found []Workload, err error) {
	list := kinds[kind.rank()].list.DeepCopyObject().(client.ObjectList)
	if err := c.List(ctx, list, options...); err != nil {
		return nil, err
	}
	err = meta.EachListItem(list, func(object runtime.Object) error {
		w, _ := Of(object)
		found = append(found, w)
		return nil
	})
	return found, err
}

// All reads the workloads that no other workload owns, in a namespace or in all ("").
func All(ctx context.Context, c client.Reader, namespace string) ([]WithPods, error) {
	var all []Workload
	for _, info := range kinds {
		found, err := List(ctx, c, info.Kind, client.InNamespace(namespace))
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	return group(all), nil
}

// Read is Get with the workload's pods.
func Read(ctx context.Context, c client.Reader, ref Ref) (WithPods, error) {
	w, err := Get(ctx, c, ref)
	if err != nil {
		return WithPods{}, err
	}
	return w.LoadPods(ctx, c)
}

// descendants are the kinds that lead from a workload to its pods.
var descendants = map[Kind][]Kind{
	Deployment: {ReplicaSet, Pod}, CronJob: {Job, Pod}, StatefulSet: {Pod}, DaemonSet: {Pod}, ReplicaSet: {Pod}, Job: {Pod},
}

// LoadPods goes by ownership, because another workload's pods may have the same labels.
func (w Workload) LoadPods(ctx context.Context, c client.Reader) (WithPods, error) {
	options := []client.ListOption{client.InNamespace(w.Namespace)}
	if w.Selector != nil {
		selector, err := metav1.LabelSelectorAsSelector(w.Selector)
		if err != nil {
			return WithPods{}, err
		}
		options = append(options, client.MatchingLabelsSelector{Selector: selector})
	}
	family := []Workload{w}
	for _, kind := range descendants[w.Kind] {
		found, err := List(ctx, c, kind, options...)
		if err != nil {
			return WithPods{}, err
		}
		family = append(family, found...)
	}
	tops := group(family)
	return tops[slices.IndexFunc(tops, func(top WithPods) bool { return top.Ref == w.Ref })], nil
}

// group gives each pod to its topmost owner among all.
func group(all []Workload) (tops []WithPods) {
	byUID := map[types.UID]Workload{}
	for _, w := range all {
		byUID[w.Object.GetUID()] = w
	}
	pods := map[Ref][]*corev1.Pod{}
	for _, w := range all {
		top := topOwner(w, byUID)
		if pod, ok := w.Object.(*corev1.Pod); ok {
			pods[top.Ref] = append(pods[top.Ref], pod)
		}
		if top.Ref == w.Ref {
			tops = append(tops, WithPods{Workload: w})
		}
	}
	for i := range tops {
		tops[i].Pods = slices.SortedFunc(slices.Values(pods[tops[i].Ref]), func(a, b *corev1.Pod) int {
			return cmp.Or(b.CreationTimestamp.Compare(a.CreationTimestamp.Time), cmp.Compare(b.Name, a.Name))
		})
	}
	slices.SortFunc(tops, func(a, b WithPods) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Kind.rank(), b.Kind.rank()), cmp.Compare(a.Name, b.Name))
	})
	return tops
}

// topOwner follows only owners of a lower rank, so that a cycle of owners ends.
func topOwner(w Workload, byUID map[types.UID]Workload) Workload {
	if ref := metav1.GetControllerOfNoCopy(w.Object); ref != nil {
		if owner, ok := byUID[ref.UID]; ok && owner.Kind.rank() < w.Kind.rank() {
			return topOwner(owner, byUID)
		}
	}
	return w
}

// IsReady reports whether a pod serves.
func IsReady(pod *corev1.Pod) bool {
	return podspec.Condition(pod, corev1.PodReady).Status == corev1.ConditionTrue
}

// Trouble says what keeps a pod from running, if its status tells.
func Trouble(pod *corev1.Pod) string {
	if c := podspec.Condition(pod, corev1.PodScheduled); c.Status == corev1.ConditionFalse {
		return c.Reason + ": " + c.Message
	}
	for _, s := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if waiting := s.State.Waiting; waiting != nil && waiting.Message != "" {
			return waiting.Reason + ": " + waiting.Message
		}
		if ended := s.State.Terminated; ended != nil && ended.ExitCode != 0 {
			return fmt.Sprintf("container %q exited with code %d (%s)", s.Name, ended.ExitCode, ended.Reason)
		}
	}
	return pod.Status.Message
}
