package bake

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/utils/ptr"

	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/kube"
	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/suspend"
	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/workload"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/podspec"
)

const (
	// jobLabel is how the Job finds its pod. Kubernetes' own labels for that might put the pod under other policies.
	jobLabel = "bake.rekindle.dev/job"
	// neverReady is a condition that nobody sets, for the Services that still select the pod, or come to.
	neverReady = "bake.rekindle.dev/never-ready"
)

// jobFor describes the Job that runs a workload's template once. Nothing that it changes is part
// of the fingerprint.
func jobFor(ctx context.Context, c *kube.Cluster, w workload.Workload, options Options) (*batchv1.Job, error) {
	podLabels, doubts, err := labelsFor(ctx, c, w, options.Manifests)
	if err != nil {
		return nil, err
	}
	for _, doubt := range doubts {
		c.Say(w.String(), "%v", doubt)
	}
	template := &corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: podLabels, Annotations: maps.Clone(w.Template.Annotations)},
		Spec:       *w.Template.Spec.DeepCopy(),
	}
	if err := keepLabelValues(template, w.Template.Labels); err != nil {
		return nil, err
	}

	id := rand.String(16)
	metav1.SetMetaDataLabel(&template.ObjectMeta, jobLabel, id)
	metav1.SetMetaDataAnnotation(&template.ObjectMeta, podspec.StandInAnnotation, string(w.Kind))
	if w.Kind != workload.Pod {
		template.Annotations[podspec.WorkloadAnnotation] = w.String()
	}
	if mark := w.RestartedAt(ctx, c); mark != "" {
		template.Annotations[settings.AnnotationRestartedAt] = mark
	}

	// The grace period stays, because the pod may have work from a queue to finish or hand back.
	spec := &template.Spec
	spec.RestartPolicy = corev1.RestartPolicyNever
	spec.EphemeralContainers = nil
	spec.ReadinessGates = append(spec.ReadinessGates, corev1.PodReadinessGate{ConditionType: neverReady})
	spec.NodeName = cmp.Or(options.Node, spec.NodeName)
	delete(spec.NodeSelector, suspend.Key)
	if spec.NodeName != "" {
		spec.SchedulingGates = nil // the API server refuses a pod with both
	}

	prefix := strings.TrimRight(fmt.Sprintf("%.45s", w.Name), ".-") + "-bake-"
	// The deadline and the TTL clean up after a command that is killed.
	deadline, _ := ctx.Deadline()
	return &batchv1.Job{
		// A Job without labels is given its pod's, and whatever prunes by those would take it for the workload's.
		ObjectMeta: metav1.ObjectMeta{Namespace: w.Namespace, GenerateName: prefix, Labels: map[string]string{jobLabel: id}},
		Spec: batchv1.JobSpec{
			Template: *template, BackoffLimit: new(int32(0)),
			Selector: &metav1.LabelSelector{MatchLabels: map[string]string{jobLabel: id}}, ManualSelector: new(true),
			ActiveDeadlineSeconds:   new(int64(math.Ceil(max(time.Until(deadline).Seconds(), 0))) + 10),
			TTLSecondsAfterFinished: new(int32(60)),
		},
	}, nil
}

// keepLabelValues gives variables and files that come from a dropped label the same value, from an annotation.
func keepLabelValues(template *corev1.PodTemplateSpec, original map[string]string) error {
	addedByControllers := []string{
		"pod-template-hash", "controller-revision-hash", "pod-template-generation",
		"statefulset.kubernetes.io/pod-name", "apps.kubernetes.io/pod-index",
	}
	for i, field := range fieldRefs(&template.Spec) {
		key, isLabel := strings.CutPrefix(field.FieldPath, "metadata.labels")
		key = strings.TrimSuffix(strings.TrimPrefix(key, "['"), "']")
		if !isLabel || metav1.HasLabel(template.ObjectMeta, key) {
			continue
		}
		if value, had := original[key]; had {
			standIn := fmt.Sprint("bake.rekindle.dev/label-", i)
			template.Annotations[standIn] = value
			field.FieldPath = "metadata.annotations['" + standIn + "']"
		} else if key == "" || slices.Contains(addedByControllers, key) {
			return fmt.Errorf("its pods read %s, which would be different in a Job's; give them that value another way",
				field.FieldPath)
		}
	}
	return nil
}

func fieldRefs(spec *corev1.PodSpec) (fields []*corev1.ObjectFieldSelector) {
	for _, c := range slices.Concat(spec.InitContainers, spec.Containers) {
		for _, env := range c.Env {
			fields = append(fields, ptr.Deref(env.ValueFrom, corev1.EnvVarSource{}).FieldRef)
		}
	}
	for _, v := range spec.Volumes {
		files := ptr.Deref(v.DownwardAPI, corev1.DownwardAPIVolumeSource{}).Items
		for _, source := range ptr.Deref(v.Projected, corev1.ProjectedVolumeSource{}).Sources {
			files = append(files, ptr.Deref(source.DownwardAPI, corev1.DownwardAPIProjection{}).Items...)
		}
		for _, file := range files {
			fields = append(fields, file.FieldRef)
		}
	}
	return slices.DeleteFunc(fields, func(field *corev1.ObjectFieldSelector) bool { return field == nil })
}
