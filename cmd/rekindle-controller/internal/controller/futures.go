package controller

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/podspec"
)

// byState indexes the pods that keep their state, by the name of their KeptState.
const byState = "state"

// futures tells each pod that keeps its state whether that would have a successor. Its work is keyed by the KeptState's name.
// It watches no workloads: whatever changes an answer also makes or deletes a pod.
type futures struct{ clients }

func asPod(o client.Object) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: o.(*metav1.PartialObjectMetadata).ObjectMeta}
}

func stateNames(o client.Object) []string {
	if !settings.KeepsState(o.GetAnnotations()) {
		return nil
	}
	if name, refusal := podspec.StateName(asPod(o)); refusal == nil {
		return []string{name}
	}
	return nil // the node knows that too
}

func (r futures) register(ctx context.Context, mgr manager.Manager) error {
	if err := mgr.GetFieldIndexer().IndexField(ctx, stub("Pod", client.ObjectKey{}), byState, stateNames); err != nil {
		return err
	}
	toState := func(_ context.Context, pod client.Object) (requests []reconcile.Request) {
		for _, name := range stateNames(pod) {
			requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKey{Namespace: pod.GetNamespace(), Name: name}})
		}
		return requests
	}
	matters := predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		before, after := e.ObjectOld, e.ObjectNew
		return before.GetUID() != after.GetUID() || !before.GetDeletionTimestamp().Equal(after.GetDeletionTimestamp()) ||
			before.GetAnnotations()[exchange.FutureKey] != after.GetAnnotations()[exchange.FutureKey] ||
			!slices.Equal(stateNames(before), stateNames(after))
	}}
	return builder.ControllerManagedBy(mgr).Named("future").
		WatchesMetadata(&corev1.Pod{}, handler.EnqueueRequestsFromMapFunc(toState), builder.WithPredicates(matters)).
		WithOptions(controller.Options{RateLimiter: retries(), MaxConcurrentReconciles: 16}).
		Complete(r)
}

func (r futures) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	list := metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "PodList"}}
	if err := r.List(ctx, &list, client.InNamespace(request.Namespace), client.MatchingFields{byState: request.Name}); err != nil {
		return reconcile.Result{}, err
	}
	var pods []*corev1.Pod
	for i := range list.Items {
		pods = append(pods, asPod(&list.Items[i]))
	}
	owners := newOwners(r.live)
	var failures error
	for _, pod := range pods {
		if given, _ := exchange.FutureOf(string(pod.UID), pod.Annotations); given.Final {
			continue
		}
		future, err := owners.futureOf(ctx, pod, pods)
		if errors.Is(err, errNotObserved) {
			return reconcile.Result{RequeueAfter: 20 * time.Millisecond}, failures
		}
		if text := exchange.Encode(future); err == nil && text != pod.Annotations[exchange.FutureKey] {
			err = r.answer(ctx, pod, text)
		}
		failures = errors.Join(failures, err)
	}
	return reconcile.Result{}, failures
}

func (r futures) answer(ctx context.Context, pod *corev1.Pod, future string) error {
	target := stub("Pod", client.ObjectKeyFromObject(pod))
	target.UID = pod.UID
	return r.annotate(ctx, target, exchange.FutureKey, &future)
}

// addSiblings adds what the other pods of a Deployment mean for one.
func (o owners) addSiblings(ctx context.Context, future *exchange.Future, pod *corev1.Pod, all []*corev1.Pod) error {
	for _, other := range all {
		if other.UID == pod.UID {
			continue
		}
		// An evicted pod stays until it is collected. A pod with a refusal has no need to know.
		if other.DeletionTimestamp == nil && future.Refusal == nil {
			if ended, err := o.hasEnded(ctx, other); err != nil {
				return err
			} else if ended {
				continue
			}
		}
		if other.DeletionTimestamp == nil {
			future.Beside = true
		} else if theirs, _ := exchange.FutureOf(string(other.UID), other.Annotations); !theirs.Final || theirs.Refusal == nil {
			if future.Leaving == nil || future.Leaving.Until.Before(other.DeletionTimestamp.Time) {
				future.Leaving = &exchange.Leaving{Pod: other.Name, Until: other.DeletionTimestamp.Time}
			}
		}
		if future.Final && future.Refusal == nil && ranTogether(pod, other) {
			future.Refusal = new(reason.NoSuccessor.Because("pod %s ran beside it, so there is no single successor", other.Name))
		}
	}
	return nil
}

func (o owners) hasEnded(ctx context.Context, pod *corev1.Pod) (bool, error) {
	live, read := o.read[pod.UID].(*corev1.Pod)
	if !read {
		live = &corev1.Pod{}
		if err := o.live.Get(ctx, client.ObjectKeyFromObject(pod), live); err != nil {
			return true, client.IgnoreNotFound(err)
		}
		o.read[pod.UID] = live
	}
	return podspec.Ended(live), nil
}

// ranTogether reports whether a pod that is being deleted and another were replicas, and not one the successor of the other.
func ranTogether(pod, other *corev1.Pod) bool {
	sameTemplate := metav1.GetControllerOfNoCopy(pod).UID == metav1.GetControllerOfNoCopy(other).UID
	outlived := other.DeletionTimestamp == nil || podspec.DeletedAt(other).After(pod.CreationTimestamp.Time)
	return sameTemplate && outlived && other.CreationTimestamp.Time.Before(podspec.DeletedAt(pod))
}
