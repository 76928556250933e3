package suspend

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/kube"
	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/workload"
	"github.com/rekindle-dev/rekindle/plugin/api/v1alpha1"
	"github.com/rekindle-dev/rekindle/plugin/podspec"
)

// A pod that stands alone has no size to take away. It is deleted, and its manifest waits in a ConfigMap under this key.
const manifestKey = "pod.json"

func manifestOf(ref workload.Ref) *corev1.ConfigMap {
	name := podspec.FitName(ref.Name + "-pod-suspended")
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: ref.Namespace, Name: name, Labels: labels.Set{Key: "true"}}}
}

// read is [workload.Read], which also finds a pod that is suspended.
func read(ctx context.Context, c client.Reader, ref workload.Ref) (workload.WithPods, error) {
	live, err := workload.Read(ctx, c, ref)
	if ref.Kind != workload.Pod || err == nil && live.Object.GetDeletionTimestamp() == nil ||
		client.IgnoreNotFound(err) != nil {
		return live, err
	}
	stored := manifestOf(ref)
	if storedErr := c.Get(ctx, client.ObjectKeyFromObject(stored), stored); apierrors.IsNotFound(storedErr) {
		return live, err
	} else if storedErr != nil {
		return live, storedErr
	}
	var pod corev1.Pod
	if json.Unmarshal([]byte(stored.Data[manifestKey]), &pod) != nil || pod.Name != ref.Name || pod.Namespace != ref.Namespace {
		return live, fmt.Errorf("ConfigMap %s lacks the manifest of %s; remove it, and make the pod yourself", stored.Name, ref)
	}
	pod.Annotations = labels.Merge(pod.Annotations, labels.Set{Key: `{"replicas":1}`})
	w, _ := workload.Of(&pod)
	w.Replicas = 0
	return workload.WithPods{Workload: w, Pods: live.Pods}, nil
}

func get(ctx context.Context, c client.Reader, ref workload.Ref) (workload.Workload, error) {
	if ref.Kind != workload.Pod {
		return workload.Get(ctx, c, ref)
	}
	w, err := read(ctx, c, ref)
	return w.Workload, err
}

// refusePod is for one that a suspend would only destroy, or that its owner would make again.
func refusePod(w workload.Workload) error {
	switch owner := metav1.GetControllerOfNoCopy(w.Object); {
	case w.Kind != workload.Pod:
		return nil
	case owner != nil:
		return fmt.Errorf("%s belongs to %s %s; suspend its workload", w, owner.Kind, owner.Name)
	case !keepsState(w):
		return fmt.Errorf("%s does not keep its state, so a suspend would only delete it; make it with rekindle.dev/keep-state", w)
	}
	return nil
}

// putAway stores the manifest before it deletes the pod.
func putAway(ctx context.Context, c *kube.Cluster, ref workload.Ref) error {
	w, err := get(ctx, c, ref)
	if err != nil || atZero(w) {
		return err
	}
	pod := w.Object.(*corev1.Pod)
	manifest, err := json.Marshal(asWritten(pod))
	if err != nil {
		return err
	}
	stored := manifestOf(ref)
	if err := forget(ctx, c, ref); err != nil {
		return err
	}
	stored.Data = map[string]string{manifestKey: string(manifest)}
	if err := c.Create(ctx, stored); err != nil {
		return fmt.Errorf("store its manifest: %w", err)
	}
	return client.IgnoreNotFound(c.Delete(ctx, pod, client.Preconditions{UID: &pod.UID}))
}

// asWritten leaves out what the cluster has added to a pod, and would not take in a new one.
func asWritten(pod *corev1.Pod) *corev1.Pod {
	written := &corev1.Pod{Spec: *pod.Spec.DeepCopy()}
	written.Namespace, written.Name, written.OwnerReferences = pod.Namespace, pod.Name, pod.OwnerReferences
	written.Labels, written.Annotations = pod.Labels, maps.Clone(pod.Annotations)
	maps.DeleteFunc(written.Annotations, func(key, _ string) bool { return strings.Contains(key, ".rekindle.dev/") })
	written.Spec.EphemeralContainers = nil
	chosen := func(e metav1.ManagedFieldsEntry) bool {
		return e.Subresource == "" && e.FieldsV1 != nil && bytes.Contains(e.FieldsV1.GetRawBytes(), []byte(`"f:nodeName"`))
	}
	if !slices.ContainsFunc(pod.ManagedFields, chosen) {
		written.Spec.NodeName = ""
	}
	return written
}

// bringBack makes the pod again. It goes to the node that has its state, unless the registry has that too.
func bringBack(ctx context.Context, c *kube.Cluster, ref workload.Ref) error {
	var w workload.WithPods
	err := c.Await(ctx, ref.String(), func() (_ string, err error) {
		if w, err = read(ctx, c, ref); err == nil && atZero(w.Workload) && len(w.Pods) > 0 {
			return "waiting for the last pod to go", nil
		}
		return "", err
	})
	if err != nil {
		return err
	}
	if atZero(w.Workload) {
		pod := w.Object.(*corev1.Pod)
		delete(pod.Annotations, Key)
		state, err := stateOf(ctx, c, pod)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(state.Containers, func(c v1alpha1.KeptContainer) bool { return !c.Spent && !c.Pushed }) {
			pod.Spec.NodeName = cmp.Or(pod.Spec.NodeName, state.Holder.Node)
		}
		if err := c.Create(ctx, pod); err != nil {
			return err
		}
	}
	return forget(ctx, c, ref)
}

// forget removes the manifest, and no ConfigMap that somebody else has made under that name.
func forget(ctx context.Context, c client.Client, ref workload.Ref) error {
	stored := manifestOf(ref)
	var present corev1.ConfigMap
	if err := c.Get(ctx, client.ObjectKeyFromObject(stored), &present); err != nil || present.Labels[Key] == "" {
		return client.IgnoreNotFound(err)
	}
	return client.IgnoreNotFound(c.Delete(ctx, &present))
}
