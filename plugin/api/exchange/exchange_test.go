package exchange

import (
	"fmt"
	"slices"
	"testing"

	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
)

func TestRequestsAreThoseOfThisPod(t *testing.T) {
	annotations := map[string]string{
		RequestPrefix + "b": `{"podUID":"uid"}`, RequestPrefix + "a": `{"podUID":"uid","later":true}`,
		RequestPrefix + "copied": `{"podUID":"other"}`, RequestPrefix + "garbled": `{`,
		ReportKey: `{"podUID":"other","selected":["main"]}`,
	}
	if got := Requests("uid", annotations); len(got) != 2 || got[0].ID != "a" || got[1].ID != "b" {
		t.Errorf("requests = %+v", got)
	}
	if got := Report("uid", annotations); len(got.Selected) > 0 {
		t.Errorf("a copied report counts: %+v", got)
	}
	for i := range 100 {
		annotations[fmt.Sprint(RequestPrefix, i)] = `{"podUID":"uid"}`
	}
	if got := len(Requests("uid", annotations)); got != MaxRequests {
		t.Errorf("%d requests at once", got)
	}
}

func TestResultWaitsForEveryContainer(t *testing.T) {
	done := Answer{Outcome: reason.Captured.Because("done"), Final: true, Snapshot: &Snapshot{ID: "1"}}
	busy := Answer{Outcome: reason.Capturing.Because("busy")}
	failed := Answer{Outcome: reason.StoreFull.Because("full"), Final: true}
	request := Request{ID: "id", Settings: []byte(`[{"name":"helper"}]`)}
	for want, answers := range map[string]map[string]Answer{
		"Pending false 0":   {"main": done},
		"Capturing false 0": {"main": done, "helper": busy},
		"StoreFull true 0":  {"main": busy, "helper": failed},
		"Captured true 2":   {"main": done, "helper": done, "other": failed},
	} {
		report := PodReport{Selected: []string{"main"}, Containers: map[string]ContainerReport{}}
		for name, answer := range answers {
			report.Containers[name] = ContainerReport{Answers: map[string]Answer{"id": answer}}
		}
		if result, snapshots := request.Result(report); fmt.Sprint(result.Reason, " ", result.Final, len(snapshots)) != want {
			t.Errorf("got %+v and %d snapshots, want %s", result, len(snapshots), want)
		}
	}
}

func TestFeatures(t *testing.T) {
	settings, err := settings.ParseLifecycle(`{memory: Map, lifecycle: {postRestore: {signal: {name: USR1}, timeoutSeconds: 2}}}`)
	needed := Needs(FeatureLifecycles, settings)
	want := []string{
		"lifecycle.postRestore.signal.name", "lifecycle.postRestore.timeoutSeconds", "lifecycles", "memory", "memory=Map",
	}
	if err != nil || !slices.Equal(needed, want) {
		t.Errorf("needs %q, %v; want %q", needed, err, want)
	}
	if lacks := ThisRelease().Lacks(append(needed, "later")); !slices.Equal(lacks, []string{"later"}) {
		t.Errorf("this release lacks %q", lacks)
	}
}
