package kube

import (
	"net/http"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/rekindle-dev/rekindle/plugin/api/reason"
)

// expectEvents waits until the pod is Checkpointed, and the server has had so many events and repeats.
func (a *apiServer) expectEvents(t *testing.T, repeats int, want ...string) {
	t.Helper()
	var got []string
	a.await(t, "the conditions and events", func() bool {
		got = nil
		for _, e := range a.events {
			got = append(got, e.Type+" "+e.Reason)
		}
		checkpointed := a.patch.Metadata.UID == "uid" && a.patch.Status.Conditions[0].Status == corev1.ConditionTrue
		return checkpointed && len(got) >= len(want) && a.repeats == repeats
	})
	if !slices.Equal(got, want) {
		t.Errorf("the events are %q, want %q", got, want)
	}
}

// reporterOf has its reports before the pod is known, as in a daemon that has just started.
func reporterOf(api *apiServer, restoredAt time.Time, captures ...reason.Outcome) *Reporter {
	reporter := NewReporter(New(api.config))
	r := report("a", 1, reason.RestoreFailed.Because("boom"))
	r.Selected = []string{"a"}
	r.RestoreAt = restoredAt
	for _, r.Capture = range captures {
		reporter.Set(r)
	}
	earlierPod := report("a", 0, reason.Restored.Because("warm"))
	earlierPod.Pod.UID = "earlier"
	reporter.Set(earlierPod)
	return reporter
}

func TestReporterSaysEachThingOnce(t *testing.T) {
	api := newAPIServer(t, map[string]string{})
	api.failOnce = map[string]bool{http.MethodPatch: true, http.MethodPost: true}
	waiting := reason.WaitingForCheckpointReadiness.Because
	captured := reason.Captured.Because("done")
	want := []string{"Warning RestoreFailed", "Normal WaitingForCheckpointReadiness", "Normal Captured"}

	first := reporterOf(api, time.Now(), waiting("refused"), waiting("503"), reason.Capturing.Because("now"), captured, captured)
	stop := run(t, first, Daemon{})
	api.expectEvents(t, 0, want...)
	stop()
	run(t, reporterOf(api, time.Now(), captured), Daemon{})
	api.expectEvents(t, 2, want...)
}

func TestRejectedEventHoldsUpNoOther(t *testing.T) {
	for _, code := range []int{http.StatusBadRequest, http.StatusForbidden, http.StatusUnprocessableEntity} {
		api := newAPIServer(t, map[string]string{})
		api.refusals = map[string]int{string(reason.RestoreFailed): code}
		run(t, reporterOf(api, time.Now(), reason.Captured.Because("done")), Daemon{})
		api.expectEvents(t, 0, "Normal Captured")
	}
}

func TestEventThatKeepsFailingIsDroppedWhenItIsOld(t *testing.T) {
	api := newAPIServer(t, map[string]string{})
	api.refusals = map[string]int{string(reason.RestoreFailed): http.StatusInternalServerError}
	almostOld := time.Now().Add(200*time.Millisecond - eventLife)
	run(t, reporterOf(api, almostOld, reason.Captured.Because("done")), Daemon{})
	api.expectEvents(t, 0, "Normal Captured")
}
