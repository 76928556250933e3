package podspec

import corev1 "k8s.io/api/core/v1"

// Sleepless says why a pod can never sleep. It is "" if its spec does not rule that out.
func Sleepless(pod *corev1.Pod) string {
	switch spec := pod.Spec; {
	case spec.HostNetwork:
		return "it has hostNetwork, so its traffic cannot be told from the node's"
	case spec.HostPID:
		return "it has hostPID, so its own work cannot be told from a probe's"
	case DoesJob(pod.Labels, nil):
		return "it belongs to a Job, which would never finish"
	}
	return ""
}
