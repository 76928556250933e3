package kube

import (
	"context"
	"errors"
	"log/slog"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"

	"github.com/rekindle-dev/rekindle/plugin/api/v1alpha1"
)

// names is a watch that keeps only the identity of each object.
type names struct {
	cache.Store
	synced func() bool
	client metadata.ResourceInterface
}

// WatchOwners learns which PodSnapshot has each name, until ctx ends. A registry cannot be trusted
// to tell that. It calls gone once it knows them all, and whenever one may have gone.
func (c *Cluster) WatchOwners(ctx context.Context, gone func()) {
	config := c.awaitConfig(ctx)
	if config == nil {
		return
	}
	client, err := metadata.NewForConfig(config)
	if err != nil {
		slog.Error("PodSnapshots cannot be watched, so none is fetched", "error", err)
		return
	}
	resource := client.Resource(v1alpha1.GroupVersion.WithResource("podsnapshots"))
	store, watcher := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: listWatch(resource),
		Transform:     keepIdentity,
		ObjectType:    &metav1.PartialObjectMetadata{},
		Handler: cache.ResourceEventHandlerFuncs{DeleteFunc: func(any) { gone() }, UpdateFunc: func(before, after any) {
			if ownerOf(before) != ownerOf(after) {
				gone()
			}
		}},
	})
	c.owners.Store(&names{store, watcher.HasSynced, resource})
	go func() {
		if cache.WaitForCacheSync(ctx.Done(), watcher.HasSynced) {
			gone()
		}
	}()
	watcher.RunWithContext(ctx)
}

func listWatch(resource metadata.ResourceInterface) *cache.ListWatch {
	return &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) { return resource.List(ctx, o) },
		WatchFuncWithContext: func(ctx context.Context, o metav1.ListOptions) (watch.Interface, error) {
			return resource.Watch(ctx, o)
		},
	}
}

func keepIdentity(object any) (any, error) {
	if o, ok := object.(*metav1.PartialObjectMetadata); ok {
		o.Annotations, o.Labels, o.ManagedFields = nil, nil, nil
	}
	return object, nil
}

func ownerOf(object any) string {
	if o, ok := object.(*metav1.PartialObjectMetadata); ok && o.DeletionTimestamp == nil {
		return string(o.UID)
	}
	return ""
}

// Owner returns the UID of the PodSnapshot of a name, or "" for none. It is nil while that is not known.
func (c *Cluster) Owner(namespace, name string) *string {
	known := c.owners.Load()
	if known == nil || !known.synced() {
		return nil
	}
	object, _, _ := known.GetByKey(namespace + "/" + name) // a cache has no errors
	return new(ownerOf(object))
}

// Owners maps NAMESPACE/NAME to the UID of the PodSnapshot of that name.
type Owners map[string]string

// Of returns "" for a name that no PodSnapshot has.
func (o Owners) Of(namespace, name string) string { return o[namespace+"/"+name] }

// ListOwners asks the API server. The watch behind Owner may have been cut off for any time.
func (c *Cluster) ListOwners(ctx context.Context) (Owners, error) {
	known := c.owners.Load()
	if known == nil {
		return nil, errors.New("there is no API server")
	}
	list, err := known.client.List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	found := Owners{}
	for _, item := range list.Items {
		found[item.Namespace+"/"+item.Name] = ownerOf(&item)
	}
	return found, nil
}
