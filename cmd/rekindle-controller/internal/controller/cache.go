package controller

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"

	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/podspec"
)

// listingInPages shrinks a list page by page. Where the API server cannot stream one, an informer
// would hold every pod of the cluster at its full size first.
func listingInPages(lw cache.ListerWatcher, of runtime.Object, sync time.Duration, by cache.Indexers) cache.SharedIndexInformer {
	whole := cache.ToListerWatcherWithContext(lw)
	return cache.NewSharedIndexInformer(&cache.ListWatch{
		WatchFuncWithContext: whole.WatchWithContext,
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			// The server ignores the limit for version 0, and the newest version will always do.
			options.ResourceVersion, options.ResourceVersionMatch = "", ""
			options.Limit = 250
			page, err := whole.ListWithContext(ctx, options)
			if err != nil {
				return nil, err
			}
			return page, meta.EachListItem(page, func(item runtime.Object) error {
				_, err := shrink(item)
				return err
			})
		},
	}, of, sync, by)
}

// shrink keeps the controller's memory from growing with the size of other people's objects.
func shrink(object any) (any, error) {
	switch o := object.(type) {
	case *metav1.PartialObjectMetadata:
		kept := map[string]string{}
		for key, value := range o.Annotations {
			switch {
			case key == exchange.InfoKey, key == exchange.PushesKey, key == exchange.CopiesKey,
				strings.HasPrefix(key, exchange.SearchPrefix):
				kept[key] = value
			case key == exchange.LifecyclesKey:
				kept[key] = digestOf(value)
			case strings.HasPrefix(key, exchange.RequestPrefix):
				kept[key] = ""
			}
		}
		whole := o.ObjectMeta
		o.ObjectMeta = metav1.ObjectMeta{Namespace: o.Namespace, Name: o.Name, UID: o.UID, ResourceVersion: o.ResourceVersion}
		if settings.KeepsState(whole.Annotations) {
			keepLineage(&o.ObjectMeta, whole, kept)
		}
		o.Annotations = kept
	case *corev1.Node:
		shrinkNode(o)
	case metav1.Object:
		o.SetManagedFields(nil)
		o.SetAnnotations(nil)
	}
	return object, nil
}

// keepLineage keeps what [futures] reads of a pod.
func keepLineage(shrunk *metav1.ObjectMeta, whole metav1.ObjectMeta, annotations map[string]string) {
	shrunk.Labels, shrunk.OwnerReferences = whole.Labels, whole.OwnerReferences
	shrunk.CreationTimestamp = whole.CreationTimestamp
	shrunk.DeletionTimestamp, shrunk.DeletionGracePeriodSeconds = whole.DeletionTimestamp, whole.DeletionGracePeriodSeconds
	keys := []string{settings.AnnotationKeepState, exchange.FutureKey, podspec.WorkloadAnnotation, corev1.MirrorPodAnnotationKey}
	for _, key := range keys {
		if value, set := whole.Annotations[key]; set {
			annotations[key] = value
		}
	}
}

// digestOf leaves a digest as it is, because an informer may shrink an object twice.
func digestOf(text string) string {
	const prefix = "sha256:"
	if strings.HasPrefix(text, prefix) {
		return text
	}
	return fmt.Sprintf("%s%x", prefix, sha256.Sum256([]byte(text)))
}
