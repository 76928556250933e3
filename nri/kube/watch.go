package kube

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	typednodev1 "k8s.io/client-go/kubernetes/typed/node/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	"github.com/rekindle-dev/rekindle/plugin/api/v1alpha1"
	"github.com/rekindle-dev/rekindle/plugin/podspec"
)

var (
	namespaces   = corev1.SchemeGroupVersion.WithResource("namespaces")
	podSnapshots = v1alpha1.GroupVersion.WithResource("podsnapshots")
)

// connection holds the clients and the watches. Any of them may be nil.
type connection struct {
	core       *typedcorev1.CoreV1Client
	metadata   metadata.Interface
	pods       *watch[corev1.Pod]
	nodes      *watch[corev1.Node]
	classes    *watch[nodev1.RuntimeClass]
	namespaces *watch[metav1.PartialObjectMetadata]
	owners     *watch[metav1.PartialObjectMetadata]
}

// connect waits for a kubeconfig, which kubelet writes only when the node joins a cluster. The watches do not run yet.
func (c *Cluster) connect(ctx context.Context) (*connection, error) {
	var config *rest.Config
	var logged sync.Once
	err := wait.PollUntilContextCancel(ctx, 2*time.Second, true, func(context.Context) (_ bool, err error) {
		config, err = clientcmd.BuildConfigFromFlags("", c.config.Kubeconfig)
		if err == nil {
			_, err = rest.HTTPClientFor(config) // its certificate may come later still
		}
		if err != nil {
			logged.Do(func() { slog.Warn("waiting for a kubeconfig", "error", err) })
		}
		return err == nil, nil
	})
	if err != nil {
		return nil, err
	}
	config.UserAgent = "rekindled"
	config.QPS, config.Burst = 50, 100 // as kubelet's
	config.ContentType = runtime.ContentTypeProtobuf
	core, coreErr := typedcorev1.NewForConfig(config)
	classes, classErr := typednodev1.NewForConfig(config)
	names, namesErr := metadata.NewForConfig(config)
	if err := errors.Join(coreErr, classErr, namesErr); err != nil {
		return nil, err
	}
	api := &connection{
		core:       core,
		metadata:   names,
		pods:       watchSelected[corev1.Pod](core.RESTClient(), "pods", "spec.nodeName", c.nodeName),
		nodes:      watchSelected[corev1.Node](core.RESTClient(), "nodes", "metadata.name", c.nodeName),
		classes:    watchSelected[nodev1.RuntimeClass](classes.RESTClient(), "runtimeclasses", "metadata.name", podspec.RuntimeClass),
		namespaces: watchNames(names.Resource(namespaces), "the snapshots of a deleted namespace stay"),
		owners:     watchNames(names.Resource(podSnapshots), "no PodSnapshot is fetched"),
	}
	c.api.Store(api)
	return api, nil
}

// watch is an informer of objects of type T. A nil watch knows nothing.
type watch[T any] struct {
	informer cache.SharedInformer
	// objects shows the node's own writes before the informer hears of them.
	objects cache.MutationCache
}

func newWatch[T any](source cache.ListerWatcher) *watch[T] {
	informer := cache.NewSharedInformer(source, any(new(T)).(runtime.Object), 0)
	objects := cache.NewIntegerResourceVersionMutationCache(klog.Background(), informer.GetStore(), nil, time.Minute, false)
	return &watch[T]{informer: informer, objects: objects}
}

// watchSelected keeps the objects whose field has a value.
func watchSelected[T any](client cache.Getter, resource, field, value string) *watch[T] {
	selector := fields.OneTermEqualSelector(field, value)
	return newWatch[T](cache.NewListWatchFromClient(client, resource, metav1.NamespaceAll, selector))
}

// watchNames keeps only the identity of each object. Where nodes may not watch them, it logs the effect and goes on trying.
func watchNames(client metadata.ResourceInterface, effect string) *watch[metav1.PartialObjectMetadata] {
	w := newWatch[metav1.PartialObjectMetadata](&cache.ListWatch{
		ListWithContextFunc:  func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) { return client.List(ctx, o) },
		WatchFuncWithContext: client.Watch,
	})
	// These two fail only on an informer that has been started.
	_ = w.informer.SetTransform(func(object any) (any, error) {
		if o, ok := object.(*metav1.PartialObjectMetadata); ok {
			o.Annotations, o.Labels, o.ManagedFields = nil, nil, nil
		}
		return object, nil
	})
	var logged sync.Once
	_ = w.informer.SetWatchErrorHandlerWithContext(func(ctx context.Context, reflector *cache.Reflector, err error) {
		if apierrors.IsForbidden(err) {
			logged.Do(func() { slog.Warn("a watch is forbidden, so "+effect, "error", err) })
		} else {
			cache.DefaultWatchErrorHandler(ctx, reflector, err)
		}
	})
	return w
}

// run watches until ctx ends. It calls changed with no before for a new object, and with no after for a deleted one.
// It also does so when it has listed them all, because no event tells that an object does not exist.
func (w *watch[T]) run(ctx context.Context, changed func(before, after *T)) {
	_, _ = w.informer.AddEventHandler(cache.ResourceEventHandlerFuncs{ // this fails only on an informer that has stopped
		AddFunc:    func(after any) { changed(nil, after.(*T)) },
		UpdateFunc: func(before, after any) { changed(before.(*T), after.(*T)) },
		DeleteFunc: func(any) { changed(nil, nil) },
	})
	go func() {
		if cache.WaitForCacheSync(ctx.Done(), w.synced) {
			changed(nil, nil)
		}
	}()
	w.informer.RunWithContext(ctx)
}

func (w *watch[T]) synced() bool { return w != nil && w.informer.HasSynced() }

func (w *watch[T]) get(key string) *T {
	if w == nil {
		return nil
	}
	object, _, _ := w.objects.GetByKey(key) // a cache has no errors
	found, _ := object.(*T)
	return found
}
