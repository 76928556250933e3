package chart

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/kube"
	"github.com/rekindle-dev/rekindle/install"
)

// UpdateCRDs does what Helm does not for those that exist already, whoever made them.
func UpdateCRDs(ctx context.Context, c *kube.Cluster) error {
	for _, manifest := range install.CRDs() {
		wanted := &unstructured.Unstructured{}
		if err := yaml.Unmarshal(manifest, &wanted.Object); err != nil {
			return err
		}
		if err := c.Await(ctx, wanted.GetName(), func() (awaited string, err error) {
			// The answer is the object as it is then. Helm 4 would not install over another owner's fields.
			crd := wanted.DeepCopy()
			err = c.Apply(ctx, client.ApplyConfigurationFromUnstructured(crd), client.FieldOwner("helm"), client.ForceOwnership)
			if err == nil && !established(crd) {
				awaited = "waiting for it to be Established"
			}
			return awaited, err
		}); err != nil {
			return err
		}
		c.Say(wanted.GetName(), "up to date")
	}
	return nil
}

func established(crd *unstructured.Unstructured) bool {
	conditions, _, _ := unstructured.NestedSlice(crd.Object, "status", "conditions") // none is no
	return slices.ContainsFunc(conditions, func(condition any) bool {
		fields, _ := condition.(map[string]any)
		return fields["type"] == "Established" && fields["status"] == "True"
	})
}

// RemoveFlag turns an agent from installing to uninstalling.
const RemoveFlag = "remove"

// RemoveFromNodes rolls the DaemonSet over to uninstalling, and waits until every node is done.
func RemoveFromNodes(ctx context.Context, c *kube.Cluster, key client.ObjectKey) error {
	set := &appsv1.DaemonSet{}
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		if err := c.Get(ctx, key, set); err != nil {
			return err
		}
		set.Spec.Template.Spec.Containers[0].Args = []string{"--" + RemoveFlag}
		return c.Update(ctx, set)
	})
	if err != nil {
		return client.IgnoreNotFound(err)
	}
	return c.Await(ctx, key.Name, func() (awaited string, err error) {
		err = c.Get(ctx, key, set)
		s := set.Status
		if done := min(s.UpdatedNumberScheduled, s.NumberReady); s.ObservedGeneration < set.Generation || done < s.DesiredNumberScheduled {
			awaited = fmt.Sprintf("waiting for %d nodes to uninstall", s.DesiredNumberScheduled)
		}
		return awaited, err
	})
}
