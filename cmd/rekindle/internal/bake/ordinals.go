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
	selected := request.Containers
	if len(selected) == 0 {
		selected = []settings.Container{{Name: request.Default(podspec.Names(pod))}}
	}
	inherited := inheritedSettings(ctx, c, request)
	for _, own := range selected {
		container, found := podspec.Find(pod, own.Name)
		if !found {
			continue // explain names that mistake, as it does one in the settings
		}
		chosen, err := own.Over(inherited).Resolve(container.NamedPorts())
		if err == nil && !chosen.Allows(settings.SharedHostname) {
			return reason.PerPodValue.Because("each of its ordinals has its own snapshot, so none would restore a bake's; "+
				"they are captured when they first run. If container %q does not remember its pod's name, "+
				"add to its settings in %s: allow: [%s]",
				own.Name, settings.AnnotationContainers, settings.SharedHostname)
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

// inheritedSettings are empty where the ClusterLifecycle cannot be read, so that it vouches for nothing.
func inheritedSettings(ctx context.Context, c client.Reader, request settings.Pod) settings.Container {
	var lifecycles v1alpha1.ClusterLifecycleList
	if c.List(ctx, &lifecycles) != nil {
		return settings.Container{}
	}
	specs := exchange.Lifecycles{}
	for _, lifecycle := range lifecycles.Items {
		specs[lifecycle.Name] = lifecycle.Spec.JSON()
	}
	_, settings, _ := specs.For(request) // explain names a mistake
	return settings
}
