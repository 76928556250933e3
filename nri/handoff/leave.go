package handoff

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/v1alpha1"
	"github.com/rekindle-dev/rekindle/plugin/podspec"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
)

// KeyOf returns that of a pod's KeptState, or why it has none.
func KeyOf(pod *corev1.Pod) (cache.ObjectName, *reason.Outcome) {
	name, refusal := podspec.StateName(pod)
	return cache.NewObjectName(pod.Namespace, name), refusal
}

// Reserve comes before a pod that is being deleted is frozen. From then on no other pod starts in its place, until
// [Keeper.Finish]. An error that is a [reason.Outcome] is final.
func (k *Keeper) Reserve(ctx context.Context, pod *corev1.Pod) (snapshot.StateRef, error) {
	key, refusal := KeyOf(pod)
	if refusal != nil {
		return snapshot.StateRef{}, *refusal
	}
	defer k.lock(key)()
	if other, underWay := k.saving.Load(key); underWay && other != pod.UID {
		return snapshot.StateRef{}, reason.NoSuccessor.Because("another pod is being saved in its place")
	}
	state, err := k.read(ctx, key)
	if err != nil {
		return snapshot.StateRef{}, err
	}
	if !mayLeave(pod, state) {
		return snapshot.StateRef{}, reason.NoSuccessor.Because("pod %s has taken its place already", state.Holder.Pod)
	}
	state = k.take(key, state, pod, v1alpha1.Saving)
	if err := k.Cluster.WriteKeptState(ctx, state); err != nil {
		return snapshot.StateRef{}, err
	}
	k.saving.Store(key, pod.UID)
	return snapshot.StateRef{Name: state.Name, UID: string(state.UID)}, nil
}

// mayLeave lets a pod take the KeptState back from one that ran beside it, as in a rollout that was undone.
// A pod that was made after its deletion is its successor, and has started without the state.
func mayLeave(pod *corev1.Pod, state *v1alpha1.KeptState) bool {
	if state == nil || state.Holder.PodUID == string(pod.UID) {
		return state == nil || state.Phase != v1alpha1.Kept
	}
	return state.Phase == v1alpha1.Running && state.Holder.Created.Time.Before(podspec.DeletedAt(pod))
}

// Finish ends a pod's stop, with or without a [Keeper.Reserve]. After an error, the rest is done in the background.
func (k *Keeper) Finish(ctx context.Context, pod *corev1.Pod, outcome reason.Outcome) error {
	key, refusal := KeyOf(pod)
	if refusal != nil {
		return nil
	}
	defer k.Soon(key)
	defer k.lock(key)()
	k.saving.CompareAndDelete(key, pod.UID)
	state, err := k.read(ctx, key)
	if state == nil || state.Holder.PodUID != string(pod.UID) || state.Phase != v1alpha1.Running {
		return err
	}
	// So that the next pod does not hear of a loss.
	if outcome.Reason == reason.NotWanted || outcome.Reason == reason.NoSuccessor {
		return k.Cluster.DeleteKeptState(ctx, state)
	}
	state.Message = fmt.Sprintf("%.800s", outcome.Message)
	return k.Cluster.WriteKeptState(ctx, state)
}

// IsFinal reports whether another try would end in the same error.
func IsFinal(err error) bool {
	_, final := errors.AsType[reason.Outcome](err)
	return final
}
