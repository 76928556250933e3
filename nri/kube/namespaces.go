package kube

import (
	"context"
	"log/slog"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"
)

// WatchNamespaces learns each namespace's UID, until ctx ends. It calls changed once it knows them all,
// and whenever one comes or goes. Where nodes may not watch them, it goes on trying.
func (c *Cluster) WatchNamespaces(ctx context.Context, changed func()) {
	config := c.awaitConfig(ctx)
	if config == nil {
		return
	}
	client, err := metadata.NewForConfig(config)
	if err != nil {
		slog.Error("namespaces cannot be watched", "error", err)
		return
	}
	resource := client.Resource(corev1.SchemeGroupVersion.WithResource("namespaces"))
	informer := cache.NewSharedInformer(listWatch(resource), &metav1.PartialObjectMetadata{}, 0)
	var logged sync.Once
	// These fail only on an informer that has been started.
	_ = informer.SetTransform(keepIdentity)
	_ = informer.SetWatchErrorHandler(func(_ *cache.Reflector, err error) {
		if apierrors.IsForbidden(err) {
			logged.Do(func() {
				slog.Warn("nodes may not watch namespaces, so the snapshots of a deleted one stay", "error", err)
			})
		}
	})
	_, _ = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(any) { changed() },
		DeleteFunc: func(any) { changed() },
		UpdateFunc: func(_, _ any) { changed() },
	})
	c.namespaces.Store(&names{informer.GetStore(), informer.HasSynced, resource})
	go func() {
		if cache.WaitForCacheSync(ctx.Done(), informer.HasSynced) {
			changed()
		}
	}()
	informer.RunWithContext(ctx)
}

// Namespace returns nil for one that the watch does not have.
func (c *Cluster) Namespace(name string) *metav1.PartialObjectMetadata {
	known := c.namespaces.Load()
	if known == nil {
		return nil
	}
	object, _, _ := known.GetByKey(name) // a cache has no errors
	namespace, _ := object.(*metav1.PartialObjectMetadata)
	return namespace
}

// KnowsNamespaces reports whether the watch has listed them all.
func (c *Cluster) KnowsNamespaces() bool {
	known := c.namespaces.Load()
	return known != nil && known.synced()
}

// GetNamespace asks the API server, since the watch may be behind. It returns nil if there is none of
// that name, and may be called once KnowsNamespaces is true.
func (c *Cluster) GetNamespace(ctx context.Context, name string) (*metav1.PartialObjectMetadata, error) {
	namespace, err := c.namespaces.Load().client.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return namespace, err
}
