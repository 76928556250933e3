package podspec

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/rekindle-dev/rekindle/plugin/api/settings"
)

// This file foretells what the policy in install/admission does to the pods of a namespace that has opted in.
const (
	// AdmissionPolicy is the name of that policy and of its binding.
	AdmissionPolicy = "rekindle"
	// AssignedClass is the RuntimeClass that it gives. That selects no nodes, so a pod is scheduled as it was before.
	AssignedClass = "rekindle-auto"
	// FencesKey is on that class while every node either has the handler or a taint. It lists those taints' keys.
	FencesKey = "controller.rekindle.dev/fences"
	// AssignKey on that class, as "false", keeps the policy from giving it.
	AssignKey = "rekindle.dev/assign"
)

// LeftOut says why the policy leaves a pod as it is. It is "" for one that it opts in.
func LeftOut(pod *corev1.Pod) string {
	spec := pod.Spec
	class := ptr.Deref(spec.RuntimeClassName, RuntimeClass)
	_, static := pod.Annotations[corev1.MirrorPodAnnotationKey]
	hasProbe := func(c corev1.Container) bool { return c.ReadinessProbe != nil || c.StartupProbe != nil }
	switch {
	case settings.OptedOut(pod.Annotations) || settings.OptedOut(pod.Labels):
		return "it has opted out"
	case class != RuntimeClass && class != AssignedClass:
		return "it has a RuntimeClass of its own"
	case static || spec.OS != nil && spec.OS.Name != corev1.Linux:
		return "it is a static pod, or not for Linux"
	case settings.OptedIn(pod.Annotations):
		return ""
	case spec.HostPID || spec.HostNetwork || !ptr.Deref(spec.HostUsers, true):
		return "it has hostPID, hostNetwork or hostUsers: false"
	case len(spec.ResourceClaims) > 0 || slices.ContainsFunc(spec.Containers, hasDevice):
		return "it has a device"
	case DoesJob(pod.Labels, nil):
		return "it belongs to a Job"
	case !slices.ContainsFunc(spec.Containers, hasProbe):
		return "it has no readiness or startup probe"
	}
	return ""
}

func hasDevice(c corev1.Container) bool {
	for resource := range c.Resources.Limits {
		if strings.Contains(string(resource), "/") {
			return true
		}
	}
	return false
}

// Unassigned says why the policy does not give a pod the class. It is "" if the pod can reach no node without the handler.
func Unassigned(pod *corev1.Pod, class *nodev1.RuntimeClass) string {
	fences, fenced := class.Annotations[FencesKey]
	passes := func(t corev1.Toleration) bool {
		return t.Key == "" || slices.Contains(strings.Split(fences, ","), t.Key)
	}
	ofDaemonSet := func(owner metav1.OwnerReference) bool { return owner.Kind == "DaemonSet" }
	switch {
	case class.Annotations[AssignKey] == "false":
		return "that is turned off in this cluster"
	case !fenced:
		return "some node has neither Rekindle nor a taint, or the controller does not run"
	case pod.Spec.NodeName != "" || slices.ContainsFunc(pod.OwnerReferences, ofDaemonSet):
		return "it is bound to a node, which may not have Rekindle yet"
	case fences != "" && slices.ContainsFunc(pod.Spec.Tolerations, passes):
		return "it tolerates the taint of a node without Rekindle"
	}
	return ""
}
