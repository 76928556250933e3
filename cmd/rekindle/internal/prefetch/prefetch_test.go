package prefetch

import (
	"context"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/kube"
	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
)

// nodeLister can do nothing else.
type nodeLister struct {
	client.Client
	nodes []metav1.ObjectMeta
}

func (l nodeLister) List(_ context.Context, into client.ObjectList, _ ...client.ListOption) error {
	list := into.(*metav1.PartialObjectMetadataList)
	for _, node := range l.nodes {
		list.Items = append(list.Items, metav1.PartialObjectMetadata{ObjectMeta: node})
	}
	return nil
}

func clusterOf(nodes ...metav1.ObjectMeta) *kube.Cluster {
	return &kube.Cluster{Client: nodeLister{nodes: nodes}}
}

func TestChoose(t *testing.T) {
	node := func(name, pool string, sharing bool) metav1.ObjectMeta {
		info := exchange.Encode(exchange.NodeInfo{Sharing: sharing})
		return metav1.ObjectMeta{Name: name, Labels: labels.Set{"pool": pool}, Annotations: map[string]string{exchange.InfoKey: info}}
	}
	c := clusterOf(node("a", "web", true), node("b", "batch", true), node("local", "web", false), metav1.ObjectMeta{Name: "bare"})
	web := labels.Set{"pool": "web"}.AsSelector()
	for _, tc := range []struct {
		names         string
		selector      labels.Selector
		want, problem string
	}{
		{"", labels.Everything(), "a b", ""},
		{"", web, "a", ""},
		{"b b", nil, "b", ""},
		{"b a", web, "a b", ""},
		{"a local", nil, "", `no node "local"`},
		{"bare", web, "", `no node "bare"`},
		{"typo", web, "", `no node "typo"`},
		{"", labels.Set{"pool": "gpu"}.AsSelector(), "", "no chosen node"},
	} {
		got, err := Choose(t.Context(), c, strings.Fields(tc.names), tc.selector)
		wrongErr := (err == nil) != (tc.problem == "") || err != nil && !strings.Contains(err.Error(), tc.problem)
		if strings.Join(got, " ") != tc.want || wrongErr {
			t.Errorf("%q and %v: got %q, %v", tc.names, tc.selector, got, err)
		}
	}
}

func TestUpdateReadsEachNodesAnswer(t *testing.T) {
	node := func(name, id string, failure *reason.Outcome) metav1.ObjectMeta {
		order := exchange.Encode(exchange.Prefetch{Failure: failure})
		return metav1.ObjectMeta{Name: name, Annotations: map[string]string{exchange.PrefetchPrefix + id: order}}
	}
	full := new(reason.StoreFull.Because("no room"))
	c := clusterOf(node("busy", "ours", nil), node("full", "ours", full), node("done", "theirs", full))
	want := map[string]reason.Reason{
		"busy": reason.Pending, "full": reason.StoreFull, "done": reason.Fetched, "gone": reason.NodeUnsupported,
	}
	var results []Result
	for name := range want {
		results = append(results, Result{name, reason.Pending.Because("asked")})
	}
	if pending, err := update(t.Context(), c, "ours", results); pending != 1 || err != nil {
		t.Errorf("%d are pending, %v", pending, err)
	}
	for _, r := range results {
		if r.Reason != want[r.Node] {
			t.Errorf("%s: got %s, want %s", r.Node, r.Reason, want[r.Node])
		}
	}
}
