package podspec

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Ended reports whether a pod's containers have exited for good.
func Ended(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// Condition is zero for one that the pod does not have.
func Condition(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	for _, c := range pod.Status.Conditions {
		if c.Type == kind {
			return c
		}
	}
	return corev1.PodCondition{}
}

// NodeReady reports whether a Node's kubelet is at work.
func NodeReady(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

// ReadyAfter is the time from a pod's creation until it last became Ready. The API has both in whole seconds.
func ReadyAfter(pod *corev1.Pod) (took time.Duration, ready bool) {
	c := Condition(pod, corev1.PodReady)
	return max(0, c.LastTransitionTime.Sub(pod.CreationTimestamp.Time)), c.Status == corev1.ConditionTrue
}
