package podspec

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/rekindle-dev/rekindle/plugin/api/reason"
)

// StateName names the KeptState that a pod shares with its successors. It reads only the pod's metadata.
// The refusal is for a pod that could have no single successor.
func StateName(pod *corev1.Pod) (name string, refusal *reason.Outcome) {
	kind, owner, _ := strings.Cut(Workload(pod), "/")
	switch {
	case pod.Annotations[corev1.MirrorPodAnnotationKey] != "":
		return "", new(reason.NoSuccessor.Because("a static pod is stopped without the API server, so its state is not kept"))
	case kind == "":
		return FitName("pod-" + pod.Name), nil
	case kind == "statefulset" && pod.Annotations[WorkloadAnnotation] == "":
		return FitName("statefulset-" + pod.Name), nil
	case kind == "deployment" && pod.Annotations[WorkloadAnnotation] == "":
		return FitName("deployment-" + owner), nil
	}
	return "", new(reason.NoSuccessor.Because("a pod of %.100s/%.253s has no single successor, so its state is not kept; "+
		"use a StatefulSet, a Deployment of one replica, or a pod that stands alone", kind, owner))
}

// FitName shortens a name that is too long for an object, and keeps it apart from others.
func FitName(name string) string {
	const longest = 253
	if len(name) <= longest {
		return name
	}
	return fmt.Sprintf("%s-%.8x", strings.TrimRight(name[:longest-17], ".-"), sha256.Sum256([]byte(name)))
}

// DeletedAt is when a pod that is being deleted was asked to go. Its deletionTimestamp is the end of its grace period.
func DeletedAt(pod metav1.Object) time.Time {
	grace := time.Duration(ptr.Deref(pod.GetDeletionGracePeriodSeconds(), 0)) * time.Second
	return pod.GetDeletionTimestamp().Add(-grace)
}
