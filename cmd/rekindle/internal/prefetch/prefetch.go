// Package prefetch has nodes fetch snapshots before a pod needs them.
package prefetch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/kube"
	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
)

// Result is about one node. Its fields are part of the command's JSON.
type Result struct {
	Node string `json:"node"`
	reason.Outcome
}

// Choose returns the named nodes, and those with a registry that the selector matches, unless that is nil.
func Choose(ctx context.Context, c *kube.Cluster, names []string, selector labels.Selector) (chosen []string, err error) {
	nodes, err := c.Nodes(ctx)
	if err != nil {
		return nil, err
	}
	for _, node := range nodes {
		info, _ := exchange.Info(node.Annotations)
		if info.Sharing && (slices.Contains(names, node.Name) || selector != nil && selector.Matches(labels.Set(node.Labels))) {
			chosen = append(chosen, node.Name)
		}
	}
	for _, name := range names {
		if !slices.Contains(chosen, name) {
			return nil, fmt.Errorf("there is no node %q whose rekindled has a registry; check the name, and `rekindle doctor` there",
				name)
		}
	}
	if len(chosen) == 0 {
		return nil, errors.New("no chosen node has a registry; check the selector, and set registry in the nodes' config")
	}
	return chosen, nil
}

// Run orders the nodes, and waits for them. Downloads that have begun go on if it gives up.
func Run(ctx context.Context, c *kube.Cluster, want exchange.Want, nodes []string) ([]Result, error) {
	id := rand.String(8)
	annotate := func(ctx context.Context, node string, value *string) error {
		patch := exchange.Annotations{exchange.PrefetchPrefix + id: value}.Patch("")
		return c.Patch(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node}}, client.RawPatch(types.MergePatchType, patch))
	}
	results := make([]Result, len(nodes))
	defer func() {
		ctx, cancel := kube.ForCleanUp(ctx, time.Minute)
		defer cancel()
		for _, r := range results {
			if r.Node != "" && r.Reason != reason.Fetched {
				_ = annotate(ctx, r.Node, nil) // or the node takes it off when it has the snapshots
			}
		}
	}()
	for i, node := range nodes {
		results[i] = Result{node, reason.Pending.Because("it has not answered; check that rekindled runs there")}
		if err := annotate(ctx, node, new(exchange.Encode(exchange.Prefetch{Want: want}))); err != nil {
			return nil, err
		}
	}
	err := c.Await(ctx, "prefetch", func() (string, error) {
		pending, err := update(ctx, c, id, results)
		if pending > 0 {
			return fmt.Sprintf("waiting for %d of %d nodes", pending, len(nodes)), err
		}
		return "", err
	})
	if err == nil && slices.ContainsFunc(results, func(r Result) bool { return r.Reason != reason.Fetched }) {
		err = errors.New("not every node has it")
	}
	return results, err
}

func update(ctx context.Context, c *kube.Cluster, id string, results []Result) (pending int, err error) {
	nodes, err := c.Nodes(ctx)
	if err != nil {
		return 0, err
	}
	annotations := map[string]map[string]string{}
	for _, node := range nodes {
		annotations[node.Name] = node.Annotations
	}
	for i := range results {
		r := &results[i]
		order, open := exchange.Prefetches(annotations[r.Node])[id]
		switch {
		case annotations[r.Node] == nil:
			r.Outcome = reason.NodeUnsupported.Because("the node has gone")
		case !open:
			r.Outcome = reason.Fetched.Because("the node has it")
		case order.Failure != nil:
			r.Outcome = *order.Failure
		default:
			pending++
		}
	}
	return pending, nil
}
