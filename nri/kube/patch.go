package kube

import (
	"context"
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
	"github.com/rekindle-dev/rekindle/plugin/podspec"
)

// statusPatch merges conditions by their type. The UID keeps it off a later pod of the same name.
type statusPatch struct {
	Metadata struct {
		UID types.UID `json:"uid"`
		// A node may not patch a pod, but its annotations pass through the status.
		Annotations exchange.Annotations `json:"annotations"`
	} `json:"metadata"`
	Status struct {
		Conditions []corev1.PodCondition `json:"conditions,omitempty"`
	} `json:"status"`
}

// Patch writes a report, unless the pod has it already.
func (r *Reporter) Patch(ctx context.Context, pod *corev1.Pod, report exchange.PodReport) error {
	return r.patch(ctx, pod, reportAnnotation(report), nil)
}

func reportAnnotation(report exchange.PodReport) exchange.Annotations {
	return exchange.Annotations{exchange.ReportKey: new(exchange.Encode(report))}
}

// patch sets annotations and conditions at once, unless the pod has them already.
func (r *Reporter) patch(ctx context.Context, pod *corev1.Pod, set exchange.Annotations, wanted []corev1.PodCondition) error {
	var changed bool
	for key, value := range set {
		changed = changed || pod.Annotations[key] != *value
	}
	for i, condition := range wanted {
		current := podspec.Condition(pod, condition.Type)
		wanted[i].LastTransitionTime = current.LastTransitionTime
		if current.Status != condition.Status {
			wanted[i].LastTransitionTime = metav1.Now()
		}
		changed = changed || current != wanted[i]
	}
	if !changed {
		return nil
	}
	var patch statusPatch
	patch.Status.Conditions = wanted
	patch.Metadata.UID = pod.UID
	patch.Metadata.Annotations = set
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	request := r.cluster.api.Load().core.Patch(types.StrategicMergePatchType).Namespace(pod.Namespace).Resource("pods")
	err = request.Name(pod.Name).SubResource("status").Body(body).Do(ctx).Error()
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
