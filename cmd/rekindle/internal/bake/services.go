package bake

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/workload"
)

// checkServices refuses an automatic snapshot that would stop fitting when the manifests are applied,
// because kubelet gives each later pod the variables of their Services.
func checkServices(ctx context.Context, c client.Reader, w workload.Workload, manifests []runtime.Object) error {
	if links := w.Template.Spec.EnableServiceLinks; links != nil && !*links {
		return nil
	}
	var existing corev1.ServiceList
	if err := c.List(ctx, &existing, client.InNamespace(w.Namespace)); err != nil {
		return err
	}
	var missing []string
	for _, object := range manifests {
		service, ok := object.(*corev1.Service)
		if !ok || cmp.Or(service.Namespace, w.Namespace) != w.Namespace || !hasLinks(service.Spec) {
			continue
		}
		if !slices.ContainsFunc(existing.Items, func(s corev1.Service) bool { return s.Name == service.Name }) {
			missing = append(missing, "service/"+service.Name)
		}
	}
	if len(missing) == 0 {
		return nil
	}
	return fmt.Errorf("its pods will get variables for Services that do not exist yet (%s), and so would not fit the snapshot; "+
		"create those first, or set enableServiceLinks: false", strings.Join(missing, ", "))
}

// hasLinks reports whether a Service gets a cluster IP, without which kubelet makes no variables for it.
func hasLinks(spec corev1.ServiceSpec) bool {
	return spec.ClusterIP != corev1.ClusterIPNone && spec.Type != corev1.ServiceTypeExternalName
}
