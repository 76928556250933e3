// Package controller holds the reconcilers. They keep nothing in memory that they could not do without,
// and each write is safe to repeat. So a restart costs nothing, and two controllers need no leader.
package controller

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	expiring "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/rekindle-dev/rekindle/cmd/internal/health"
	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
	"github.com/rekindle-dev/rekindle/plugin/api/v1alpha1"
)

// Addresses are where the controller listens. An empty one is off.
type Addresses struct{ Health, Metrics string }

// Run reconciles until ctx ends. taintKey is that of the start-up taint, or "" for none.
func Run(ctx context.Context, access *rest.Config, addresses Addresses, taintKey string) error {
	if err := checkTaintKey(taintKey); err != nil {
		return err
	}
	scheme := runtime.NewScheme()
	if err := errors.Join(corev1.AddToScheme(scheme), appsv1.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)); err != nil {
		return err
	}
	var ready atomic.Bool
	if addresses.Health != "" {
		// Apart from the manager, which cannot be made before the CRDs are there.
		if err := health.Serve(addresses.Health, &ready); err != nil {
			return err
		}
	}
	err := awaitCluster(ctx, access, scheme)
	if ctx.Err() != nil {
		return nil
	}
	if err != nil {
		return err
	}
	mgr, err := manager.New(access, manager.Options{
		Scheme: scheme, Cache: cache.Options{DefaultTransform: shrink, NewInformer: listingInPages},
		Metrics: server.Options{BindAddress: cmp.Or(addresses.Metrics, "0")},
		// A restart would fill the caches no sooner.
		Controller: config.Controller{CacheSyncTimeout: 365 * 24 * time.Hour},
	})
	if err != nil {
		return err
	}
	c := clients{Client: mgr.GetClient(), live: mgr.GetAPIReader()}
	if err := errors.Join(snapshots{c, expiring.NewExpiring()}.register(ctx, mgr), lifecycles{c}.register(mgr)); err != nil {
		return err
	}
	err = errors.Join(startupTaint{c, taintKey}.register(mgr), fences{c}.register(mgr), futures{c}.register(ctx, mgr))
	if err != nil {
		return err
	}
	go func() { ready.Store(mgr.GetCache().WaitForCacheSync(ctx)) }()
	defer fences{c}.withdraw(ctx)
	return mgr.Start(ctx)
}

// clients reads from the cache, but for live. Of pods and Nodes the cache has only what shrink leaves.
type clients struct {
	client.Client
	live client.Reader
}

// stub stands for the metadata of a pod or a Node.
func stub(kind string, key types.NamespacedName) *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: kind},
		ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name},
	}
}

func nodeStub(name string) *metav1.PartialObjectMetadata {
	return stub("Node", types.NamespacedName{Name: name})
}

// getNode returns a Node with no UID and no annotations in place of one that is gone, or was never known.
func getNode(ctx context.Context, from client.Reader, name string) (*metav1.PartialObjectMetadata, error) {
	node := nodeStub(name)
	if name == "" {
		return node, nil
	}
	return node, client.IgnoreNotFound(from.Get(ctx, client.ObjectKeyFromObject(node), node))
}

func (c clients) listNodes(ctx context.Context, options ...client.ListOption) ([]metav1.PartialObjectMetadata, error) {
	nodes := metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "NodeList"}}
	err := c.List(ctx, &nodes, options...)
	return nodes.Items, err
}

// annotate is the one way in which the controller changes a pod, a Node or a RuntimeClass, but for the start-up taint.
// One that is gone is no error.
// A nil value removes the key. If the target has a UID, the change is kept off a later object of its name.
func (c clients) annotate(ctx context.Context, target *metav1.PartialObjectMetadata, key string, value *string) error {
	patch := exchange.Annotations{key: value}.Patch(string(target.UID))
	return client.IgnoreNotFound(c.Patch(ctx, target, client.RawPatch(types.MergePatchType, patch)))
}

// ignoreStale drops the error of a write to an object that has changed since. Its event is on the way.
func ignoreStale(err error) error {
	if apierrors.IsConflict(err) {
		return nil
	}
	return client.IgnoreNotFound(err)
}
