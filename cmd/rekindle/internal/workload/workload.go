// Package workload treats Kubernetes' kinds that run pods alike.
package workload

import (
	"cmp"
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/podspec"
)

// Workload is an object that runs pods, or a pod that stands alone.
type Workload struct {
	Ref
	Object client.Object
	// Template points into Object, but for a pod.
	Template *corev1.PodTemplateSpec
	Selector *metav1.LabelSelector
	// Replicas is how many pods there should be, and Ready how many of those serve.
	Replicas, Ready int32
	// Settled is set once the workload's status is about its present spec, and its pods are of that.
	Settled bool
}

// Of reports false for an object of another kind.
func Of(object runtime.Object) (w Workload, ok bool) {
	// An unset count is one, and never zero.
	count := func(replicas *int32) int32 { return *cmp.Or(replicas, new(int32(1))) }
	switch o := object.(type) {
	case *appsv1.Deployment:
		w = Workload{Ref: Ref{Kind: Deployment}, Template: &o.Spec.Template, Selector: o.Spec.Selector, Replicas: count(o.Spec.Replicas), Ready: o.Status.AvailableReplicas}
		w.Settled = o.Status.ObservedGeneration >= o.Generation && (o.Spec.Paused || o.Status.UpdatedReplicas == o.Status.Replicas)
	case *appsv1.StatefulSet:
		w = Workload{Ref: Ref{Kind: StatefulSet}, Template: &o.Spec.Template, Selector: o.Spec.Selector, Replicas: count(o.Spec.Replicas), Ready: o.Status.AvailableReplicas}
		w.Settled = o.Status.ObservedGeneration >= o.Generation
	case *appsv1.DaemonSet:
		w = Workload{Ref: Ref{Kind: DaemonSet}, Template: &o.Spec.Template, Selector: o.Spec.Selector, Replicas: o.Status.DesiredNumberScheduled, Ready: o.Status.NumberAvailable}
		w.Settled = o.Status.ObservedGeneration >= o.Generation
	case *appsv1.ReplicaSet:
		w = Workload{Ref: Ref{Kind: ReplicaSet}, Template: &o.Spec.Template, Selector: o.Spec.Selector, Replicas: count(o.Spec.Replicas), Ready: o.Status.AvailableReplicas, Settled: true}
	case *batchv1.CronJob:
		w = Workload{Ref: Ref{Kind: CronJob}, Template: &o.Spec.JobTemplate.Spec.Template, Settled: true}
	case *batchv1.Job:
		w = Workload{Ref: Ref{Kind: Job}, Template: &o.Spec.Template, Selector: o.Spec.Selector, Replicas: o.Status.Active, Ready: *cmp.Or(o.Status.Ready, new(int32)), Settled: true}
	case *corev1.Pod:
		w = Workload{Ref: Ref{Kind: Pod}, Template: &corev1.PodTemplateSpec{ObjectMeta: o.ObjectMeta, Spec: o.Spec}, Settled: true}
		if !podspec.Ended(o) {
			w.Replicas = 1
		}
		if podspec.Condition(o, corev1.PodReady).Status == corev1.ConditionTrue {
			w.Ready = 1
		}
	default:
		return w, false
	}
	w.Object = object.(client.Object)
	w.Namespace, w.Name = w.Object.GetNamespace(), w.Object.GetName()
	return w, true
}

// OptedIn reports whether the workload's pods ask for Rekindle.
func (w Workload) OptedIn() bool { return settings.OptedIn(w.Template.Annotations) }

// Get reads a workload. A name without a kind will do if only one workload has it.
func Get(ctx context.Context, c client.Reader, ref Ref) (Workload, error) {
	if ref.Kind != "" {
		object := ref.Kind.info().object
		err := c.Get(ctx, ref.Key(), object)
		if apierrors.IsNotFound(err) {
			return Workload{}, fmt.Errorf("%w in namespace %s; check its name, and -n", err, ref.Namespace)
		}
		w, _ := Of(object)
		return w, err
	}
	var found []Workload
	for _, info := range kinds() {
		if err := c.Get(ctx, ref.Key(), info.object); err == nil {
			w, _ := Of(info.object)
			found = append(found, w)
		} else if !apierrors.IsNotFound(err) {
			return Workload{}, err
		}
	}
	switch len(found) {
	case 0:
		return Workload{}, fmt.Errorf("namespace %s has no workload %q; check its name, and -n", ref.Namespace, ref.Name)
	case 1:
		return found[0], nil
	}
	return Workload{}, fmt.Errorf("%q may be %s or %s; give its kind too", ref.Name, found[0], found[1])
}
