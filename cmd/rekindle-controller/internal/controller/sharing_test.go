package controller

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/v1alpha1"
)

func TestRecordPush(t *testing.T) {
	for _, tc := range []struct {
		name    string
		sharing bool
		pushes  exchange.Pushes
		want    reason.Reason
		message string
	}{
		{"none tried", true, nil, reason.Pushing, "node n1"},
		{"only the first", true, exchange.Pushes{"a": ""}, reason.Pushing, "node n1"},
		{"only the last", true, exchange.Pushes{"b": ""}, reason.Pushing, "node n1"},
		{"both, and another's failure", true, exchange.Pushes{"a": "", "b": "", "c": "denied"}, reason.Pushed, "every node"},
		{"the first has failed", true, exchange.Pushes{"a": "100% full"}, reason.PushFailed, "100% full"},
		{"the last has failed", true, exchange.Pushes{"b": "denied"}, reason.PushFailed, "denied"},
		{"no registry any more", false, nil, reason.PushFailed, "capture it again"},
	} {
		s, node := &v1alpha1.PodSnapshot{}, nodeStub("n1")
		s.Status.Node, s.Status.Containers = "n1", []v1alpha1.ContainerSnapshot{{SnapshotID: "a"}, {SnapshotID: "b"}}
		node.Annotations = map[string]string{
			exchange.InfoKey:   exchange.Encode(exchange.NodeInfo{Sharing: tc.sharing}),
			exchange.PushesKey: exchange.Encode(tc.pushes),
		}
		if first, second := recordPush(s, node), recordPush(s, node); !first || second {
			t.Fatalf("%s: it reports the changes %t and %t, want one", tc.name, first, second)
		}
		got := meta.FindStatusCondition(s.Status.Conditions, v1alpha1.Shared)
		if got.Reason != string(tc.want) || !strings.Contains(got.Message, tc.message) ||
			awaitsPush(s) == (tc.want == reason.Pushed) {
			t.Errorf("%s: got %+v, want %s and %q", tc.name, got, tc.want, tc.message)
		}
	}
}
