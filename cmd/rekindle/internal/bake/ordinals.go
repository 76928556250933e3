package bake

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/workload"
	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/api/v1alpha1"
	"github.com/rekindle-dev/rekindle/plugin/podspec"
)

// checkOrdinals refuses an automatic snapshot that no pod would restore, because each ordinal has its own.
func checkOrdinals(ctx context.Context, c client.Reader, w workload.Workload, request settings.Pod) error {
	if !hasOrdinals(w) {
		return nil
	}
	pod := &corev1.Pod{Spec: w.Template.Spec}
	sources := settings.Sources{Annotations: w.Template.Annotations, Lifecycles: readLifecycles(ctx, c), Containers: podspec.Names(pod)}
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
	indexed := func(spec batchv1.JobSpec) bool {
		return spec.CompletionMode != nil && *spec.CompletionMode == batchv1.IndexedCompletion
	}
	switch object := w.Object.(type) {
	case *appsv1.StatefulSet:
		return true
	case *batchv1.Job:
		return indexed(object.Spec)
	case *batchv1.CronJob:
		return indexed(object.Spec.JobTemplate.Spec)
	}
	return false
}

// readLifecycles returns none where they cannot be read, so that they vouch for nothing.
func readLifecycles(ctx context.Context, c client.Reader) exchange.Lifecycles {
	var lifecycles v1alpha1.ClusterLifecycleList
	if c.List(ctx, &lifecycles) != nil {
		return nil
	}
	specs := exchange.Lifecycles{}
	for _, lifecycle := range lifecycles.Items {
		specs[lifecycle.Name] = lifecycle.Spec.JSON()
	}
	return specs
}
