package workload

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rekindle-dev/rekindle/plugin/api/settings"
)

// PodLabels returns those of the workload's next pod, which tell its template's hash even at zero replicas.
func (w WithPods) PodLabels(ctx context.Context, c client.Reader) (map[string]string, error) {
	const revision = "deployment.kubernetes.io/revision"
	if w.Object.GetGeneration() > observedGeneration(w.Object) {
		return w.Template.Labels, nil // its controller has yet to see the template
	}
	switch o := w.Object.(type) {
	case *appsv1.StatefulSet:
		return map[string]string{appsv1.ControllerRevisionHashLabelKey: o.Status.UpdateRevision}, nil
	case *appsv1.Deployment:
		sets, err := List(ctx, c, ReplicaSet, client.InNamespace(w.Namespace))
		for _, set := range sets {
			if metav1.IsControlledBy(set.Object, o) && set.Object.GetAnnotations()[revision] == o.Annotations[revision] {
				return set.Template.Labels, nil
			}
		}
		return nil, err
	case *appsv1.DaemonSet:
		if len(w.Pods) > 0 {
			return w.Pods[0].Labels, nil
		}
	}
	return w.Template.Labels, nil
}

func observedGeneration(object client.Object) int64 {
	switch o := object.(type) {
	case *appsv1.StatefulSet:
		return o.Status.ObservedGeneration
	case *appsv1.Deployment:
		return o.Status.ObservedGeneration
	case *appsv1.DaemonSet:
		return o.Status.ObservedGeneration
	}
	return object.GetGeneration()
}

// RestartedAt returns the mark of `kubectl rollout restart` that the next pod is going to have.
// A manifest lacks that, and neither kubectl nor Helm takes it off the workload when the manifest is applied.
func (w Workload) RestartedAt(ctx context.Context, c client.Reader) string {
	mark, has := w.Template.Annotations[settings.AnnotationRestartedAt]
	if has || w.Object.GetUID() != "" || w.Kind == Pod {
		return mark
	}
	live, err := Get(ctx, c, w.Ref)
	if err != nil {
		return ""
	}
	return live.Template.Annotations[settings.AnnotationRestartedAt]
}
