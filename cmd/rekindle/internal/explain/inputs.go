package explain

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// changedSource names a ConfigMap or a Secret whose data is newer than a time, or is about to be replaced.
// A digest in the inventory would be surer, but would let whoever reads that guess at a Secret.
func (f *forecast) changedSource(ctx context.Context, c selected, since time.Time) string {
	for _, source := range c.Sources(c.choice.Settings.IgnoreVolumes) {
		key := client.ObjectKey{Namespace: f.Namespace, Name: source.Name}
		object := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: source.Kind}}
		err := f.cluster.Get(ctx, key, object)
		switch {
		case apierrors.IsNotFound(err):
		case err != nil:
			f.unchecked = append(f.unchecked, fmt.Sprintf("%s %q could not be read, and may have changed", source.Kind, source.Name))
		case dataChangedAt(object).After(since):
			return fmt.Sprintf("%s %q has changed", source.Kind, source.Name)
		case source.Kind == "ConfigMap" && f.isReplaced(ctx, key):
			return fmt.Sprintf("ConfigMap %q has changed in the manifests", source.Name)
		}
	}
	return ""
}

// dataChangedAt goes by when each writer of the data last changed a field.
func dataChangedAt(object *metav1.PartialObjectMetadata) time.Time {
	last := object.CreationTimestamp.Time
	for _, writer := range object.ManagedFields {
		if writer.Time == nil || writer.FieldsV1 == nil || !writer.Time.After(last) {
			continue
		}
		for _, field := range []string{`"f:data"`, `"f:binaryData"`, `"f:stringData"`} {
			if bytes.Contains(writer.FieldsV1.GetRawBytes(), []byte(field)) {
				last = writer.Time.Time
			}
		}
	}
	return last
}

func (f *forecast) isReplaced(ctx context.Context, key client.ObjectKey) bool {
	for _, declared := range f.configMaps {
		if declared.Name != key.Name || declared.Namespace != "" && declared.Namespace != key.Namespace {
			continue
		}
		var live corev1.ConfigMap
		same := f.cluster.Get(ctx, key, &live) != nil ||
			maps.Equal(live.Data, declared.Data) && maps.EqualFunc(live.BinaryData, declared.BinaryData, bytes.Equal)
		return !same
	}
	return false
}

// addedService names a Service that is newer than a time, and so adds variables to the next pod.
func (f *forecast) addedService(ctx context.Context, since time.Time) string {
	if !ptr.Deref(f.Template.Spec.EnableServiceLinks, true) {
		return ""
	}
	services, listed := f.services[f.Namespace]
	if !listed {
		var list corev1.ServiceList
		if f.cluster.List(ctx, &list, client.InNamespace(f.Namespace)) != nil {
			f.unchecked = append(f.unchecked, "the Services could not be read, and there may be a new one")
			return ""
		}
		services = list.Items
		f.services[f.Namespace] = services
	}
	for _, s := range services {
		if s.CreationTimestamp.After(since) && s.Spec.ClusterIP != "" && s.Spec.ClusterIP != corev1.ClusterIPNone {
			return fmt.Sprintf("Service %q has added its variables", s.Name)
		}
	}
	return ""
}
