package suspend

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/workload"
)

func TestOnlyZeroIsSuspended(t *testing.T) {
	running, evicted := &corev1.Pod{}, &corev1.Pod{Status: corev1.PodStatus{Phase: corev1.PodFailed}}
	for _, c := range []struct {
		replicas *int32
		pods     []*corev1.Pod
		want     State
	}{
		{nil, nil, Starting},
		{new(int32(0)), []*corev1.Pod{evicted}, Suspended},
		{new(int32(0)), []*corev1.Pod{running}, Suspending},
	} {
		w, _ := workload.Of(&appsv1.Deployment{Spec: appsv1.DeploymentSpec{Replicas: c.replicas}})
		if got := StateOf(workload.WithPods{Workload: w, Pods: c.pods}); got != c.want {
			t.Errorf("state = %s, want %s", got, c.want)
		}
	}
}
