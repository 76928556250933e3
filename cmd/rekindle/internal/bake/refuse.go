package bake

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/workload"
	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/podspec"
)

// checkClaims keeps the Job from becoming a second writer on a volume that is in use.
func checkClaims(ctx context.Context, c client.Reader, w workload.Workload) error {
	claims := writableClaims(w.Template.Spec)
	if len(claims) == 0 {
		return nil
	}
	pods, err := workload.List(ctx, c, workload.Pod, client.InNamespace(w.Namespace))
	for _, pod := range pods {
		for _, claim := range writableClaims(pod.Template.Spec) {
			if pod.Replicas > 0 && slices.Contains(claims, claim) {
				return fmt.Errorf("it would write to the claim %s beside %s; "+
					"mount that read-only, or suspend the workload first", claim, pod)
			}
		}
	}
	return err
}

func writableClaims(spec corev1.PodSpec) (claims []string) {
	for _, v := range spec.Volumes {
		writes := func(c corev1.Container) bool {
			return slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == v.Name && !m.ReadOnly }) ||
				slices.ContainsFunc(c.VolumeDevices, func(d corev1.VolumeDevice) bool { return d.Name == v.Name })
		}
		claim := v.PersistentVolumeClaim
		if claim != nil && !claim.ReadOnly && slices.ContainsFunc(slices.Concat(spec.InitContainers, spec.Containers), writes) {
			claims = append(claims, claim.ClaimName)
		}
	}
	return claims
}

// checkOrdinals refuses an automatic snapshot that no pod would restore, because each ordinal has its own.
func checkOrdinals(w workload.Workload, request settings.Pod, lifecycles exchange.Lifecycles) error {
	if !hasOrdinals(w) {
		return nil
	}
	pod := &corev1.Pod{Spec: w.Template.Spec}
	sources := settings.Sources{Annotations: w.Template.Annotations, Lifecycles: lifecycles, Containers: podspec.Names(pod)}
	for _, name := range request.Select(sources.Containers, nil) {
		container, _ := podspec.Find(pod, name)
		if !sources.Choose(name, container.NamedPorts()).Written.Allows(settings.SharedHostname) {
			return reason.PerPodValue.Because("each of its ordinals has its own snapshot, so none would restore a bake's; "+
				"they are captured when they first run. If container %q does not remember its pod's name, "+
				"add to its settings in %s: allow: [%s]",
				name, settings.AnnotationContainers, settings.SharedHostname)
		}
	}
	return nil
}

func hasOrdinals(w workload.Workload) bool {
	switch object := w.Object.(type) {
	case *appsv1.StatefulSet:
		return true
	case *batchv1.Job:
		return ptr.Deref(object.Spec.CompletionMode, "") == batchv1.IndexedCompletion
	case *batchv1.CronJob:
		return ptr.Deref(object.Spec.JobTemplate.Spec.CompletionMode, "") == batchv1.IndexedCompletion
	}
	return false
}

// checkServices refuses an automatic snapshot that would stop fitting when the manifests are applied,
// because kubelet gives each later pod the variables of their Services.
func checkServices(ctx context.Context, c client.Reader, w workload.Workload, manifests []runtime.Object) error {
	if !ptr.Deref(w.Template.Spec.EnableServiceLinks, true) {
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
