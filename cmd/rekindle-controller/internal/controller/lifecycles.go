package controller

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/api/v1alpha1"
)

// maxPublishedBytes is a quarter of what the API allows for all of a Node's annotations.
const maxPublishedBytes = 64 << 10

// lifecycles publishes all the ClusterLifecycles on every Node, and so has one piece of work.
type lifecycles struct{ clients }

func (r lifecycles) register(mgr manager.Manager) error {
	everything := handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []reconcile.Request {
		return []reconcile.Request{{}}
	})
	return builder.ControllerManagedBy(mgr).Named("clusterlifecycle").
		Watches(&v1alpha1.ClusterLifecycle{}, everything).
		WatchesMetadata(&corev1.Node{}, everything, builder.WithPredicates(predicate.AnnotationChangedPredicate{})).
		WithOptions(controller.Options{RateLimiter: retries()}).
		Complete(r)
}

func (r lifecycles) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	var all v1alpha1.ClusterLifecycleList
	nodes, nodesErr := r.listNodes(ctx)
	if err := errors.Join(nodesErr, r.List(ctx, &all)); err != nil {
		return reconcile.Result{}, err
	}
	slices.SortFunc(nodes, func(a, b metav1.PartialObjectMetadata) int { return cmp.Compare(a.Name, b.Name) })
	published := fit(all.Items)
	behind, err := r.publish(ctx, exchange.Encode(published), nodes)
	releases := releasesOf(nodes)
	for i := range all.Items {
		l := &all.Items[i]
		outcome, ready := readiness(l, published, releases, behind)
		if setCondition(&l.Status.Conditions, l, v1alpha1.Ready, ready, outcome) {
			err = errors.Join(err, ignoreStale(r.Status().Update(ctx, l)))
		}
	}
	return reconcile.Result{}, err
}

// fit takes the default and then the oldest first, so that a new lifecycle pushes out none in use.
// It takes wrong ones too, because their pods must not run without them unawares.
func fit(all []v1alpha1.ClusterLifecycle) exchange.Lifecycles {
	rank := func(l v1alpha1.ClusterLifecycle) int64 {
		if l.Name == settings.DefaultLifecycle {
			return 0
		}
		return l.CreationTimestamp.Unix()
	}
	slices.SortFunc(all, func(a, b v1alpha1.ClusterLifecycle) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.Name, b.Name))
	})
	published := exchange.Lifecycles{}
	room := maxPublishedBytes
	for _, l := range all {
		spec := l.Spec.JSON()
		if len(spec) > settings.MaxAnnotationBytes {
			spec = []byte(`"too large"`)
		}
		if size := len(l.Name) + len(spec) + len(`"":,`); size <= room {
			published[l.Name] = spec
			room -= size
		}
	}
	return published
}

// publish returns the names of the nodes that it could not bring up to date.
func (r lifecycles) publish(ctx context.Context, text string, nodes []metav1.PartialObjectMetadata) (behind []string, err error) {
	var group errgroup.Group
	group.SetLimit(16)
	failures := make([]error, len(nodes))
	wanted := digestOf(text)
	for i, node := range nodes {
		if node.Annotations[exchange.LifecyclesKey] != wanted {
			group.Go(func() error {
				failures[i] = r.annotate(ctx, nodeStub(node.Name), exchange.LifecyclesKey, &text)
				return failures[i]
			})
		}
	}
	err = group.Wait()
	for i, failure := range failures {
		if failure != nil {
			behind = append(behind, nodes[i].Name)
		}
	}
	return behind, err
}

// release is the nodes that run one release of Rekindle.
type release struct {
	exchange.NodeInfo
	nodes []string
}

func releasesOf(nodes []metav1.PartialObjectMetadata) (releases []*release) {
	known := map[string]*release{}
	for _, node := range nodes {
		text := node.Annotations[exchange.InfoKey]
		if known[text] == nil {
			info, runs := exchange.Info(node.Annotations)
			if !runs {
				continue
			}
			known[text] = &release{NodeInfo: info}
			releases = append(releases, known[text])
		}
		known[text].nodes = append(known[text].nodes, describeNode(node.Name, known[text].NodeInfo))
	}
	return releases
}

func readiness(
	l *v1alpha1.ClusterLifecycle, published exchange.Lifecycles, releases []*release, behind []string,
) (_ reason.Outcome, ready bool) {
	spec := l.Spec.JSON()
	if _, fits := published[l.Name]; !fits || len(spec) > settings.MaxAnnotationBytes {
		return reason.TooLarge.Because("a spec may take %d KiB, and all of them together %d KiB; shorten this one, or delete others",
			settings.MaxAnnotationBytes>>10, maxPublishedBytes>>10), false
	}
	chosen, err := settings.ParseLifecycle(string(spec))
	if err != nil {
		return settings.Outcome(err), false
	}
	var nodes, features []string
	for _, r := range releases {
		if lacks := r.Lacks(exchange.Needs(exchange.FeatureLifecycles, chosen)); len(lacks) > 0 {
			nodes = append(nodes, r.nodes...)
			features = append(features, lacks...)
		}
	}
	if len(nodes) > 0 {
		return unsupported(nodes, slices.Compact(slices.Sorted(slices.Values(features)))), false
	}
	if len(behind) > 0 {
		return reason.Pending.Because("it could not yet be written to %s; see the controller's log", abridge(behind)), false
	}
	return reason.Published.Because("every node has it"), true
}
