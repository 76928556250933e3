// Package workload treats Kubernetes' kinds that run pods alike.
package workload

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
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
	// Admission is set by [Workload.Admitted].
	Admission Admission
}

// Of reports false for an object of another kind.
func Of(object runtime.Object) (w Workload, ok bool) {
	switch o := object.(type) {
	case *appsv1.Deployment:
		w = newWorkload(Deployment, &o.Spec.Template, o.Spec.Selector, ptr.Deref(o.Spec.Replicas, 1), o.Status.AvailableReplicas)
		w.Settled = o.Status.ObservedGeneration >= o.Generation && (o.Spec.Paused || o.Status.UpdatedReplicas == o.Status.Replicas)
	case *appsv1.StatefulSet:
		w = newWorkload(StatefulSet, &o.Spec.Template, o.Spec.Selector, ptr.Deref(o.Spec.Replicas, 1), o.Status.AvailableReplicas)
		w.Settled = o.Status.ObservedGeneration >= o.Generation
	case *appsv1.DaemonSet:
		w = newWorkload(DaemonSet, &o.Spec.Template, o.Spec.Selector, o.Status.DesiredNumberScheduled, o.Status.NumberAvailable)
		w.Settled = o.Status.ObservedGeneration >= o.Generation
	case *appsv1.ReplicaSet:
		w = newWorkload(ReplicaSet, &o.Spec.Template, o.Spec.Selector, ptr.Deref(o.Spec.Replicas, 1), o.Status.AvailableReplicas)
	case *batchv1.CronJob:
		w = newWorkload(CronJob, &o.Spec.JobTemplate.Spec.Template, nil, 0, 0)
	case *batchv1.Job:
		w = newWorkload(Job, &o.Spec.Template, o.Spec.Selector, o.Status.Active, ptr.Deref(o.Status.Ready, 0))
	case *corev1.Pod:
		w = newWorkload(Pod, &corev1.PodTemplateSpec{ObjectMeta: o.ObjectMeta, Spec: o.Spec}, nil, 0, 0)
		if !podspec.Ended(o) {
			w.Replicas = 1
		}
		if IsReady(o) {
			w.Ready = 1
		}
	default:
		return w, false
	}
	w.Object = object.(client.Object)
	w.Namespace, w.Name = w.Object.GetNamespace(), w.Object.GetName()
	return w, true
}

func newWorkload(kind Kind, template *corev1.PodTemplateSpec, selector *metav1.LabelSelector, replicas, ready int32) Workload {
	return Workload{Ref: Ref{Kind: kind}, Template: template, Selector: selector, Replicas: replicas, Ready: ready, Settled: true}
}

// OptedIn reports whether the workload's pods ask for Rekindle.
func (w Workload) OptedIn() bool { return settings.OptedIn(w.Template.Annotations) }

// Find reads the workload that a user has named.
func Find(ctx context.Context, c client.Reader, name, namespace string) (Workload, error) {
	ref, err := ParseRef(name, namespace)
	if err != nil {
		return Workload{}, err
	}
	return Get(ctx, c, ref)
}

// Get reads a workload. A name without a kind will do if only one workload has it.
func Get(ctx context.Context, c client.Reader, ref Ref) (Workload, error) {
	var found []Workload
	for _, info := range kinds {
		if ref.Kind != "" && ref.Kind != info.Kind {
			continue
		}
		object := info.object.DeepCopyObject().(client.Object)
		err := c.Get(ctx, client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name}, object)
		switch {
		case err == nil:
			w, _ := Of(object)
			found = append(found, w)
		case !apierrors.IsNotFound(err):
			return Workload{}, err
		case ref.Kind != "":
			return Workload{}, fmt.Errorf("%w in namespace %s; check its name, and -n", err, ref.Namespace)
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
