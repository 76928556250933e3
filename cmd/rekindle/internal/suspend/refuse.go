package suspend

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/kube"
	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/workload"
)

const (
	kedaPaused         = "autoscaling.keda.sh/paused"
	kedaPausedReplicas = "autoscaling.keda.sh/paused-replicas"
)

// refuse names every workload that an autoscaler would bring back, or that would lose data.
func refuse(ctx context.Context, c *kube.Cluster, all []workload.Workload, options Options) (err error) {
	scaled := map[string]map[workload.Ref]string{} // by namespace
	var refusals error
	for _, w := range all {
		if scaled[w.Namespace] == nil && !options.IgnoreAutoscalers {
			if scaled[w.Namespace], err = autoscalers(ctx, c, w.Namespace); err != nil {
				return err
			}
		}
		if why, ok := scaled[w.Namespace][w.Ref]; ok {
			refusals = errors.Join(refusals, fmt.Errorf("%s: %s", w, why))
		}
		refusals = errors.Join(refusals, refuseDataLoss(w), refusePod(w))
		if w.Kind == workload.Pod && options.Quiesce {
			refusals = errors.Join(refusals, fmt.Errorf("%s cannot be quiesced; suspend and resume it yourself", w))
		}
	}
	return refusals
}

// refuseDataLoss keeps a suspend from deleting a StatefulSet's volumes.
func refuseDataLoss(w workload.Workload) error {
	set, ok := w.Object.(*appsv1.StatefulSet)
	if !ok || len(set.Spec.VolumeClaimTemplates) == 0 || atZero(w) {
		return nil
	}
	policy := set.Spec.PersistentVolumeClaimRetentionPolicy
	if policy != nil && policy.WhenScaled == appsv1.DeletePersistentVolumeClaimRetentionPolicyType {
		return fmt.Errorf("%s would lose its volumes at zero; set its persistentVolumeClaimRetentionPolicy.whenScaled to Retain", w)
	}
	return nil
}

// autoscalers returns, for each workload of a namespace that has one, why it cannot be suspended.
func autoscalers(ctx context.Context, c *kube.Cluster, namespace string) (map[workload.Ref]string, error) {
	var hpas autoscalingv2.HorizontalPodAutoscalerList
	var scaled unstructured.UnstructuredList
	scaled.SetAPIVersion("keda.sh/v1alpha1")
	scaled.SetKind("ScaledObjectList")
	here := client.InNamespace(namespace)
	if err := errors.Join(c.List(ctx, &hpas, here), c.ListIfInstalled(ctx, &scaled, here)); err != nil {
		return nil, fmt.Errorf("look for autoscalers: %w; --ignore-autoscalers goes on without knowing", err)
	}
	found := map[workload.Ref]string{}
	for _, hpa := range hpas.Items {
		if owner := metav1.GetControllerOf(&hpa); owner != nil && owner.Kind == "ScaledObject" {
			continue
		}
		wayOut := "delete it for the time being"
		if ptr.Deref(hpa.Spec.MinReplicas, 1) > 0 {
			wayOut += ", or pass --ignore-autoscalers: once a workload has stayed at zero, " +
				"an HPA with minReplicas above 0 leaves it there"
		}
		ref := hpa.Spec.ScaleTargetRef
		target := workload.Ref{Namespace: namespace, Kind: workload.Kind(ref.Kind), Name: ref.Name}
		found[target] = fmt.Sprintf("HorizontalPodAutoscaler %s could scale it back up; %s", hpa.Name, wayOut)
	}
	for _, object := range scaled.Items {
		if holdsatZero(object.GetAnnotations()) {
			continue
		}
		kind, _, _ := unstructured.NestedString(object.Object, "spec", "scaleTargetRef", "kind")
		name, _, _ := unstructured.NestedString(object.Object, "spec", "scaleTargetRef", "name")
		target := workload.Ref{Namespace: namespace, Kind: cmp.Or(workload.Kind(kind), workload.Deployment), Name: name}
		found[target] = fmt.Sprintf("KEDA's ScaledObject %s would scale it back up; pause that first: "+
			"kubectl -n %s annotate --overwrite scaledobject %[1]s %[3]s=true %s-",
			object.GetName(), namespace, kedaPaused, kedaPausedReplicas)
	}
	return found, nil
}

// holdsAtZero reports whether KEDA is paused in a way that lets a workload stay at zero.
func holdsatZero(annotations map[string]string) bool {
	if count, ok := annotations[kedaPausedReplicas]; ok {
		return count == "0"
	}
	paused, _ := strconv.ParseBool(annotations[kedaPaused])
	return paused
}
