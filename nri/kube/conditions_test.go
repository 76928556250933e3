package kube

import (
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/rekindle-dev/rekindle/plugin/api/reason"
)

// report is of the nth instance of a container, in a pod that selects a and b.
func report(container string, instance int64, restore reason.Outcome) Report {
	return Report{
		Pod: PodRef{Namespace: "shop", Name: "web", UID: "uid"}, Selected: []string{"a", "b"},
		Container: container, ContainerID: fmt.Sprint(container, instance), Created: time.Unix(instance, 0),
		Restore: restore, RestoreAt: time.Now(), Capture: NotStarted(), CaptureAt: time.Now(),
	}
}

func TestConditionSumsUpTheContainers(t *testing.T) {
	warm, cold, typo := reason.Restored.Because("warm"), reason.NoSnapshot.Because("cold"), reason.InvalidSettings.Because("typo")
	for _, tc := range []struct {
		reports []Report
		want    string
	}{
		{[]Report{report("b", 1, warm), report("a", 1, warm)}, `True Restored container "a": warm. container "b": warm`},
		{[]Report{report("a", 1, warm), report("b", 1, cold)}, `False NoSnapshot container "b": cold`},
		{[]Report{report("a", 1, warm)}, `False Pending container "b": it has not started yet`},
		{[]Report{report("b", 1, cold)}, `False NoSnapshot container "a": it has not started yet. container "b": cold`},
		{
			[]Report{report("a", 1, warm), report("a", 3, cold), report("a", 2, warm), report("b", 1, warm)},
			`False NoSnapshot container "a": cold`,
		},
		{[]Report{report("a", 1, typo), report("b", 1, typo)}, `False InvalidSettings typo`},
	} {
		c := conditions(tc.reports)[1]
		if got := fmt.Sprintf("%s %s %s", c.Status, c.Reason, c.Message); c.Type != reason.ConditionRestored || got != tc.want {
			t.Errorf("%s is %s, want %s", c.Type, got, tc.want)
		}
	}
}

func TestCheckpointedAndSettled(t *testing.T) {
	for _, tc := range []struct {
		capture reason.Reason
		settled bool
		want    string
	}{
		{reason.Capturing, false, "False False"},
		{reason.Skipped, true, "False True"},
		{reason.Captured, true, "True True"},
	} {
		a, b := report("a", 1, NotStarted()), report("b", 1, NotStarted())
		a.Capture.Reason, a.Settled = reason.Captured, true
		b.Capture.Reason, b.Settled = tc.capture, tc.settled
		c := conditions([]Report{a, b})
		got := fmt.Sprintf("%s %s", c[0].Status, c[2].Status)
		if c[0].Type != reason.ConditionCheckpointed || c[2].Type != reason.ConditionSettled || got != tc.want {
			t.Errorf("%s: got %+v, want %s", tc.capture, c, tc.want)
		}
	}
}

func TestLongMessagesAreClippedBetweenCharacters(t *testing.T) {
	if got := clip(strings.Repeat("€", maxMessage)); len(got) != maxMessage/3*3 || !utf8.ValidString(got) {
		t.Errorf("%d bytes: %q", len(got), got)
	}
}

func TestEventKeys(t *testing.T) {
	waiting := reason.WaitingForCheckpointReadiness.Because
	failed, typo := reason.RestoreFailed.Because, reason.InvalidSettings.Because
	for _, tc := range []struct {
		name string
		a, b Report
		same bool
	}{
		{"a repeat", report("a", 1, failed("x")), report("a", 1, failed("x")), true},
		{"another cause", report("a", 1, failed("x")), report("a", 1, failed("y")), false},
		{"a restart", report("a", 1, failed("x")), report("a", 2, failed("x")), false},
		{"one wait", report("a", 1, waiting("refused")), report("a", 1, waiting("503")), true},
		{"one mistake in the pod", report("a", 1, typo("x")), report("b", 2, typo("x")), true},
	} {
		a, b := tc.a.events(), tc.b.events()
		if len(a) != 1 || len(b) != 1 || (a[0].key == b[0].key) != tc.same {
			t.Errorf("%s: the events are %v and %v", tc.name, a, b)
		}
	}
}

func TestWhatMakesNoEvent(t *testing.T) {
	for _, why := range []reason.Reason{reason.Pending, reason.Capturing, reason.NotRequested, reason.Pushing} {
		if events := report("a", 1, reason.Outcome{Reason: why}).events(); len(events) > 0 {
			t.Errorf("%s makes %v", why, events)
		}
	}
	if events := report("unselected", 1, reason.Restored.Because("warm")).events(); len(events) > 0 {
		t.Errorf("a container that is not selected makes %v", events)
	}
}
