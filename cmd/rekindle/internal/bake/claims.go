package bake

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/workload"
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
