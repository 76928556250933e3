package kube

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"
)

// watch keeps the objects of type T. It is not an informer, because nothing can cut short an informer's pause after
// a failure. A nil watch knows nothing.
type watch[T any] struct {
	source cache.ListerWatcher
	store  cache.Store
	// objects shows the node's own writes before the watch hears of them.
	objects cache.MutationCache
	listed  atomic.Bool
	// ifForbidden is the effect of a watch that nodes need not be allowed.
	ifForbidden string
}

func newWatch[T any](source cache.ListerWatcher, options ...cache.StoreOption) *watch[T] {
	store := cache.NewStore(cache.MetaNamespaceKeyFunc, options...)
	objects := cache.NewIntegerResourceVersionMutationCache(klog.Background(), store, nil, time.Minute, false)
	return &watch[T]{source: source, store: store, objects: objects}
}

// watchSelected keeps the objects whose field has a value.
func watchSelected[T any](client cache.Getter, resource, field, value string) *watch[T] {
	selector := fields.OneTermEqualSelector(field, value)
	return newWatch[T](cache.NewListWatchFromClient(client, resource, metav1.NamespaceAll, selector))
}

// watchNames keeps only the identity of each object, or of each with that name if there is one.
// Where the cluster lacks them, or nodes may not watch them, it logs the effect and goes on trying.
func watchNames(client metadata.ResourceInterface, name, effect string) *watch[metav1.PartialObjectMetadata] {
	narrow := func(o metav1.ListOptions) metav1.ListOptions {
		if name != "" {
			o.FieldSelector = fields.OneTermEqualSelector("metadata.name", name).String()
		}
		return o
	}
	source := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) {
			return client.List(ctx, narrow(o))
		},
		WatchFuncWithContext: func(ctx context.Context, o metav1.ListOptions) (apiwatch.Interface, error) {
			return client.Watch(ctx, narrow(o))
		},
	}
	w := newWatch[metav1.PartialObjectMetadata](source, cache.WithTransformer(identityOnly))
	w.ifForbidden = effect
	return w
}

func identityOnly(object any) (any, error) {
	if o, ok := object.(*metav1.PartialObjectMetadata); ok {
		o.Annotations, o.Labels, o.ManagedFields = nil, nil, nil
	}
	return object, nil
}

// run watches until ctx ends. It calls changed with no before for a new object, and with neither for a deleted one.
// It also does that when it has listed them all, because no event tells that an object does not exist. changed must not block.
func (w *watch[T]) run(ctx context.Context, pauses *pauses, changed func(before, after *T)) {
	reflector := cache.NewReflectorWithOptions(w.source, new(T), notifier[T]{w, changed},
		cache.ReflectorOptions{Clock: pauses.clock(ctx)})
	// As an informer's.
	backoff := wait.Backoff{Duration: 800 * time.Millisecond, Factor: 2, Jitter: 1, Steps: 10, Cap: 30 * time.Second}
	delay := backoff.DelayWithReset(clock.RealClock{}, 2*time.Minute)
	var logged sync.Once
	for ctx.Err() == nil {
		err := reflector.ListAndWatchWithContext(ctx)
		withheld := isWithheld(err) && w.ifForbidden != ""
		if withheld {
			logged.Do(func() { slog.Warn("a resource is missing or forbidden, so "+w.ifForbidden, "error", err) })
		} else if err != nil && ctx.Err() == nil {
			slog.Warn("a watch has failed", "of", reflector.TypeDescription(), "error", err)
		}
		// An API server that has just started forbids everything for a moment.
		if withheld && !w.synced() {
			sleep(ctx, delay()) // the server is there, and has answered
		} else {
			pauses.wait(ctx, delay())
		}
	}
}

func (w *watch[T]) synced() bool { return w != nil && w.listed.Load() }

func (w *watch[T]) get(key string) *T {
	if w == nil {
		return nil
	}
	object, _, _ := w.objects.GetByKey(key) // a cache has no errors
	found, _ := object.(*T)
	return found
}

func (w *watch[T]) list() (objects []*T) {
	for _, object := range w.store.List() {
		objects = append(objects, object.(*T))
	}
	return objects
}

// notifier is a reflector's store that tells of each change once it is made.
type notifier[T any] struct {
	*watch[T]
	changed func(before, after *T)
}

func (n notifier[T]) stored(object any) *T {
	item, _, _ := n.store.Get(object) // an object from the API server has a key
	found, _ := item.(*T)
	return found
}

func (n notifier[T]) Add(object any) error { return n.Update(object) }

func (n notifier[T]) Update(object any) error {
	before := n.stored(object)
	defer n.changed(before, object.(*T))
	return n.store.Update(object)
}

func (n notifier[T]) Delete(object any) error {
	defer n.changed(nil, nil)
	return n.store.Delete(object)
}

func (n notifier[T]) Replace(objects []any, version string) error {
	before := make([]*T, len(objects))
	for i, object := range objects {
		before[i] = n.stored(object)
	}
	if err := n.store.Replace(objects, version); err != nil {
		return err
	}
	n.listed.Store(true)
	for i, object := range objects {
		n.changed(before[i], object.(*T))
	}
	n.changed(nil, nil)
	return nil
}

func (n notifier[T]) Resync() error { return nil }

// Transformer keeps a list of all the cluster's namespaces small while it comes in.
func (n notifier[T]) Transformer() cache.TransformFunc { return identityOnly }
