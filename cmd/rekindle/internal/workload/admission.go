package workload

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/podspec"
)

// Admission is what a namespace's label does to its pods. It is zero for a namespace without the label.
type Admission struct {
	Labelled bool
	// Missing says why the label does nothing in this cluster.
	Missing string
	// class is nil if it may not be read.
	class *nodev1.RuntimeClass
}

// ReadAdmission takes what it may not read of the cluster for being in order.
func ReadAdmission(ctx context.Context, c client.Client, namespace string) (a Admission) {
	var labelled corev1.Namespace
	if c.Get(ctx, client.ObjectKey{Name: namespace}, &labelled) != nil {
		return a
	}
	a.Labelled = labelled.Labels[settings.AnnotationSnapshot] == string(settings.ModeAuto)
	if a.Labelled {
		a.Missing, a.class = ReadPolicy(ctx, c)
	}
	return a
}

// ReadPolicy says why the cluster cannot opt a namespace in, or else returns the RuntimeClass that it gives, if that may be read.
func ReadPolicy(ctx context.Context, c client.Client) (missing string, class *nodev1.RuntimeClass) {
	kind := schema.GroupKind{Group: "admissionregistration.k8s.io", Kind: "MutatingAdmissionPolicyBinding"}
	mapping, err := c.RESTMapper().RESTMapping(kind)
	if meta.IsNoMatchError(err) {
		return "the cluster has no MutatingAdmissionPolicy, which comes with Kubernetes 1.36 and can be turned on from 1.34", nil
	}
	if err == nil {
		binding := &metav1.PartialObjectMetadata{}
		binding.SetGroupVersionKind(mapping.GroupVersionKind)
		err = c.Get(ctx, client.ObjectKey{Name: podspec.AdmissionPolicy}, binding)
	}
	class = &nodev1.RuntimeClass{}
	classErr := c.Get(ctx, client.ObjectKey{Name: podspec.AssignedClass}, class)
	switch {
	case apierrors.IsNotFound(err) || apierrors.IsNotFound(classErr):
		return "Rekindle's admission policy is not installed, which the Helm chart and install/admission have", nil
	case classErr != nil:
		return "", nil
	}
	return "", class
}

// Admitted returns the workload with its template as admission is going to leave it. Nothing can be written back through that.
// A pod that exists has been through admission.
func (w Workload) Admitted(a Admission) Workload {
	if w.Kind == Pod && w.Object.GetUID() != "" {
		return w
	}
	w.Admission = a
	pod := w.NextPod()
	if !a.Labelled || a.Missing != "" || podspec.LeftOut(pod) != "" {
		return w
	}
	w.Template = w.Template.DeepCopy()
	if !w.OptedIn() {
		metav1.SetMetaDataAnnotation(&w.Template.ObjectMeta, settings.AnnotationSnapshot, string(settings.ModeAuto))
	}
	switch {
	case pod.Spec.RuntimeClassName != nil:
	case a.class == nil:
		w.Template.Spec.RuntimeClassName = new(podspec.RuntimeClass) // which has the same handler
	case podspec.Unassigned(pod, a.class) == "":
		w.Template.Spec.RuntimeClassName = new(podspec.AssignedClass)
	}
	return w
}

// Unassigned says why the namespace's label gives the pods no RuntimeClass. It is "" if there is no label to speak of.
func (w Workload) Unassigned() string {
	if w.Admission.class == nil {
		return ""
	}
	return podspec.Unassigned(w.NextPod(), w.Admission.class)
}

// NextPod returns a pod of the workload, with the marks by which rules and policies know its controller.
func (w Workload) NextPod() *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: *w.Template.ObjectMeta.DeepCopy(), Spec: w.Template.Spec}
	switch w.Kind {
	case StatefulSet:
		metav1.SetMetaDataLabel(&pod.ObjectMeta, appsv1.StatefulSetPodNameLabel, w.Name+"-0")
	case Job, CronJob:
		metav1.SetMetaDataLabel(&pod.ObjectMeta, batchv1.JobNameLabel, "job")
	case DaemonSet:
		pod.OwnerReferences = []metav1.OwnerReference{{Kind: string(DaemonSet), Name: w.Name}}
	}
	return pod
}
