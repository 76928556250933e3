package inventory

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/workload"
	"github.com/rekindle-dev/rekindle/plugin/api/v1alpha1"
	"github.com/rekindle-dev/rekindle/plugin/podspec"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
)

// Discarded is a pod's state that is gone. Its fields are part of the commands' JSON.
type Discarded struct {
	Namespace string `json:"namespace"`
	// Name is that of the KeptState.
	Name     string `json:"name"`
	Workload string `json:"workload"`
	Bytes    int64  `json:"bytes"`
}

// FindStates returns the KeptStates of a workload or a pod that hold something to discard. Neither need exist any more.
func FindStates(ctx context.Context, c client.Reader, ref workload.Ref) ([]v1alpha1.KeptState, error) {
	var list v1alpha1.KeptStateList
	if err := c.List(ctx, &list, client.InNamespace(ref.Namespace)); meta.IsNoMatchError(err) {
		return nil, ErrNotInstalled
	} else if err != nil {
		return nil, err
	}
	var ofPod string
	if ref.Kind == workload.Pod {
		var pod corev1.Pod
		err := c.Get(ctx, client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name}, &pod)
		if client.IgnoreNotFound(err) != nil {
			return nil, err
		} else if err == nil {
			ofPod, _ = podspec.StateName(&pod)
		}
	}
	found := slices.DeleteFunc(list.Items, func(s v1alpha1.KeptState) bool {
		byHolder := ref.Kind == workload.Pod && ofPod == "" && s.Holder.Pod == ref.Name
		meant := s.Name == ofPod || byHolder || ofPod == "" && s.Workload == ref.String()
		return !meant || s.Phase == v1alpha1.Running
	})
	if len(found) == 0 {
		return nil, fmt.Errorf("%s in namespace %s has no state that waits for a pod; `kubectl get keptstates` lists them",
			ref, ref.Namespace)
	}
	return found, nil
}

// Discard deletes a KeptState, unless it has changed since it was found. A pod may have gone on from it meanwhile.
func Discard(ctx context.Context, c client.Client, state v1alpha1.KeptState) (Discarded, error) {
	done := Discarded{Namespace: state.Namespace, Name: state.Name, Workload: state.Workload}
	for _, container := range state.Containers {
		done.Bytes += container.Bytes
	}
	err := c.Delete(ctx, &state, client.Preconditions{UID: &state.UID, ResourceVersion: &state.ResourceVersion})
	if apierrors.IsConflict(err) {
		err = fmt.Errorf("KeptState %s has just changed; look at it again", state.Name)
	}
	return done, client.IgnoreNotFound(err)
}

// keptCopies lists state whose nodes are away. It returns the IDs of the snapshots that have been restored, too.
func keptCopies(state *v1alpha1.KeptState) (copies []Copy, spent []string) {
	for _, c := range state.Containers {
		stored := v1alpha1.StoredSnapshot{
			ID: c.SnapshotID, Workload: state.Workload, Pod: state.Holder.Pod, Container: c.Name, Created: state.Saved,
			Bytes: c.Bytes, State: snapshot.KeptForSuccessor,
		}
		switch {
		case c.Spent:
			spent = append(spent, c.SnapshotID)
		case c.Pushed:
			copies = append(copies, Copy{StoredSnapshot: stored})
		default:
			copies = append(copies, Copy{stored, state.Holder.Node})
		}
	}
	return copies, spent
}
