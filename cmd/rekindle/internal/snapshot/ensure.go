package snapshot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/kube"
	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/workload"
	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
	"github.com/rekindle-dev/rekindle/plugin/podspec"
)

const ensurePrefix = "ensure-"

// ErrPodGone is the error for a pod that has been deleted while it was asked.
var ErrPodGone = errors.New("it has been deleted")

// Ensure has a pod's node find what a new pod like it would restore, and waits for the pod's first capture if that is
// still ahead. A refusal wraps the node's outcome. It needs no controller.
func Ensure(ctx context.Context, c *kube.Cluster, pod *corev1.Pod) (stored []Stored, err error) {
	subject := "pod/" + pod.Name
	uid := string(pod.UID)
	ask := exchange.Request{ID: ensurePrefix + rand.String(8), PodUID: uid}
	key := exchange.RequestPrefix + ask.ID
	annotate := func(ctx context.Context, changes exchange.Annotations) error {
		return client.IgnoreNotFound(c.Patch(ctx, pod.DeepCopy(), client.RawPatch(types.MergePatchType, changes.Patch(""))))
	}
	defer func() {
		ctx, cancel := kube.ForCleanUp(ctx, 10*time.Second)
		defer cancel()
		_ = annotate(ctx, exchange.Annotations{key: nil}) // or the next request clears it away
	}()

	err = c.Await(ctx, subject, func() (string, error) {
		var now corev1.Pod
		if err := c.Get(ctx, client.ObjectKeyFromObject(pod), &now); client.IgnoreNotFound(err) != nil {
			return "", err
		}
		report := exchange.Report(uid, now.Annotations)
		answer, snapshots := ask.Result(report)
		for _, s := range snapshots {
			stored = append(stored, On(now.Spec.NodeName, s))
		}
		switch {
		case len(stored) > 0:
			return "", nil
		case now.UID != pod.UID || now.DeletionTimestamp != nil:
			return "", ErrPodGone
		case podspec.Ended(&now):
			return "", fmt.Errorf("it ended before it was captured: %s", cmp.Or(workload.Trouble(&now), "its containers exited"))
		case answer.Final:
			return "", fmt.Errorf("%s: %w", answer.Reason, answer.Outcome)
		case now.Spec.NodeName == "":
			return cmp.Or(workload.Trouble(&now), "waiting for a node"), nil
		case metav1.HasAnnotation(now.ObjectMeta, key):
			return cmp.Or(workload.Trouble(&now), answer.Message), nil
		}
		if err := checkNode(ctx, c, now.Spec.NodeName); err != nil {
			return "", err
		}
		changes := staleRequests(&now, report)
		changes[key] = new(exchange.Encode(ask))
		return "asking node " + now.Spec.NodeName + " for its snapshot", annotate(ctx, changes)
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", subject, err)
	}
	return stored, nil
}

// staleRequests removes the answered requests of commands that were killed.
func staleRequests(pod *corev1.Pod, report exchange.PodReport) exchange.Annotations {
	changes := exchange.Annotations{}
	for _, other := range exchange.Requests(string(pod.UID), pod.Annotations) {
		if answer, _ := other.Result(report); answer.Final && strings.HasPrefix(other.ID, ensurePrefix) {
			changes[exchange.RequestPrefix+other.ID] = nil
		}
	}
	return changes
}

// checkNode spares the wait for a node that would never answer. Not everybody may read Nodes.
func checkNode(ctx context.Context, c *kube.Cluster, name string) error {
	var node corev1.Node
	err := c.Get(ctx, client.ObjectKey{Name: name}, &node)
	info, _ := exchange.Info(node.Annotations)
	if err == nil && len(info.Lacks([]string{exchange.FeatureRequests})) > 0 {
		return fmt.Errorf("node %s has no rekindled that takes requests; install or upgrade it there", name)
	}
	return nil
}
