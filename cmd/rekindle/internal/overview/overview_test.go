package overview

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/inventory"
	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/v1alpha1"
)

func TestAWaitForProbesIsNotTimeSaved(t *testing.T) {
	report := exchange.PodReport{Containers: map[string]exchange.ContainerReport{"main": {Saved: 30 * time.Second}}}
	for _, c := range []struct {
		startup, readiness *corev1.Probe
		want               float64
	}{
		{nil, nil, 30},
		{nil, &corev1.Probe{PeriodSeconds: 10, SuccessThreshold: 1}, 30},
		{&corev1.Probe{InitialDelaySeconds: 8}, &corev1.Probe{InitialDelaySeconds: 5}, 22},
		{nil, &corev1.Probe{InitialDelaySeconds: 5, PeriodSeconds: 10, SuccessThreshold: 3}, 5},
		{nil, &corev1.Probe{InitialDelaySeconds: 60}, 0},
	} {
		var pod corev1.Pod
		pod.Annotations = map[string]string{exchange.ReportKey: exchange.Encode(report)}
		pod.Spec.Containers = []corev1.Container{{Name: "main", StartupProbe: c.startup, ReadinessProbe: c.readiness}}
		pod.Status.Conditions = []corev1.PodCondition{
			{Type: corev1.PodReady, Status: corev1.ConditionTrue}, {Type: reason.ConditionRestored, Status: corev1.ConditionTrue},
		}
		var s Summary
		s.addTimeSaved([]*corev1.Pod{&pod}, nil)
		if s.SecondsSaved != c.want || !s.Estimated {
			t.Errorf("with %v and %v it saved %v s, want %v", c.startup, c.readiness, s.SecondsSaved, c.want)
		}
	}
}

func readyAfter(uid string, restored bool, seconds time.Duration) *corev1.Pod {
	first := &exchange.FirstStart{Restored: restored, ReadyAfter: seconds * time.Second}
	main := exchange.ContainerReport{FirstStart: first, Snapshot: &exchange.Snapshot{ID: "used"}}
	report := exchange.PodReport{PodUID: uid, Containers: map[string]exchange.ContainerReport{"main": main}}
	annotations := map[string]string{exchange.ReportKey: exchange.Encode(report)}
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: types.UID(uid), Annotations: annotations}}
}

func TestTimeSavedGoesByTheMedianColdStart(t *testing.T) {
	remembering := func(id string, seconds map[string]time.Duration) inventory.Snapshot {
		var stored inventory.Copy
		for uid, took := range seconds {
			start := v1alpha1.ColdStart{PodUID: uid, Took: metav1.Duration{Duration: took * time.Second}}
			stored.ColdStarts = append(stored.ColdStarts, start)
		}
		return inventory.Snapshot{ID: id, Copies: []inventory.Copy{stored}}
	}
	snapshots := []inventory.Snapshot{
		remembering("used", map[string]time.Duration{"gone": 6, "slow": 90}),
		remembering("of an earlier template", map[string]time.Duration{"older": 500}),
	}
	cold := []*corev1.Pod{readyAfter("slow", false, 90), readyAfter("usual", false, 7)}
	for want, clones := range map[float64][]*corev1.Pod{
		11: {readyAfter("a", true, 1), readyAfter("b", true, 2)},
		-8: {readyAfter("slower than cold", true, 15)},
	} {
		var s Summary
		s.addTimeSaved(append(clones, cold...), snapshots)
		if s.SecondsSaved != want || *s.ColdSeconds != 7 || s.Estimated {
			t.Errorf("got %v s against %v s, want %v s against 7 s", s.SecondsSaved, *s.ColdSeconds, want)
		}
	}
}
