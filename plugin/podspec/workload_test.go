package podspec

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestWorkloadGoesByTheOwnersName(t *testing.T) {
	for owner, want := range map[string]string{
		"ReplicaSet web-7fc5bd": "deployment/web",
		"ReplicaSet web-argo":   "rollout/web",
		"ReplicaSet web":        "replicaset/web",
		"StatefulSet db":        "statefulset/db",
		"Job report-29979360":   "cronjob/report",
		"Job migrate-12":        "job/migrate-12",
		"Node node-1":           "",
	} {
		kind, name, _ := strings.Cut(owner, " ")
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
			Labels:          map[string]string{"pod-template-hash": "7fc5bd", argoHashLabel: "argo"},
			OwnerReferences: []metav1.OwnerReference{{Kind: kind, Name: name, Controller: new(true)}},
		}}
		if got := Workload(pod); got != want {
			t.Errorf("%s gives %q, want %q", owner, got, want)
		}
	}
}
