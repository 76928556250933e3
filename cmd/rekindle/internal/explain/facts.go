package explain

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/kube"
	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
	"github.com/rekindle-dev/rekindle/plugin/api/v1alpha1"
)

// Facts are what a workload depends on. A map is nil where the cluster would not tell, and then
// nothing is held against the workload for it.
type Facts struct {
	// Unknown says what could not be read.
	Unknown []string

	lifecycles exchange.Lifecycles
	classes    map[string]bool
	nodes      map[string]exchange.NodeInfo
	snapshots  map[client.ObjectKey]v1alpha1.PodSnapshot
	// declared are the lifecycles that are about to be applied.
	declared exchange.Lifecycles
}

// Gather reads the facts for a namespace, or for all ("").
func Gather(ctx context.Context, c *kube.Cluster, namespace string) *Facts {
	f := &Facts{}
	read := func(what string, list client.ObjectList, options ...client.ListOption) bool {
		err := c.ListIfInstalled(ctx, list, options...)
		if err != nil {
			f.Unknown = append(f.Unknown, fmt.Sprintf("%s were not checked: %v", what, err))
		}
		return err == nil
	}
	if list := (v1alpha1.ClusterLifecycleList{}); read("ClusterLifecycles", &list) {
		f.lifecycles = exchange.Lifecycles{}
		for _, l := range list.Items {
			f.lifecycles[l.Name] = l.Spec.JSON()
		}
	}
	if list := (nodev1.RuntimeClassList{}); read("RuntimeClasses", &list) {
		f.classes = map[string]bool{}
		for _, class := range list.Items {
			f.classes[class.Name] = class.Handler == handler
		}
	}
	nodes := metav1.PartialObjectMetadataList{}
	nodes.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("NodeList"))
	if read("Nodes", &nodes) {
		f.nodes = map[string]exchange.NodeInfo{}
		for _, node := range nodes.Items {
			if info, runs := exchange.Info(node.Annotations); runs {
				f.nodes[node.Name] = info
			}
		}
	}
	if list := (v1alpha1.PodSnapshotList{}); read("PodSnapshots", &list, client.InNamespace(namespace)) {
		f.snapshots = map[client.ObjectKey]v1alpha1.PodSnapshot{}
		for _, s := range list.Items {
			f.snapshots[client.ObjectKeyFromObject(&s)] = s
		}
	}
	return f
}

// Assume counts an object of a manifest as applied.
func (f *Facts) Assume(object runtime.Object) {
	switch o := object.(type) {
	case *v1alpha1.ClusterLifecycle:
		if f.declared == nil {
			f.declared = exchange.Lifecycles{}
		}
		f.declared[o.Name] = o.Spec.JSON()
	case *nodev1.RuntimeClass:
		if f.classes != nil {
			f.classes[o.Name] = o.Handler == handler
		}
	}
}
