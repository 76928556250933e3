package suspend

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/kube"
	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/workload"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/api/v1alpha1"
	"github.com/rekindle-dev/rekindle/plugin/podspec"
)

func keepsState(w workload.Workload) bool { return settings.KeepsState(w.Template.Annotations) }

func willKeep(pod *corev1.Pod) bool {
	return podspec.Condition(pod, reason.ConditionKeepsState).Status == corev1.ConditionTrue
}

// checkKeepable returns an error if a pod's node says that its state would be lost.
func checkKeepable(ctx context.Context, c *kube.Cluster, ref workload.Ref) error {
	return c.Await(ctx, ref.String(), func() (string, error) {
		w, err := read(ctx, c, ref)
		for _, pod := range w.Pods {
			said := podspec.Condition(pod, reason.ConditionKeepsState)
			switch why := reason.Reason(said.Reason); {
			case willKeep(pod), pod.DeletionTimestamp != nil, pod.Status.Phase != corev1.PodRunning, why == reason.AwaitingState:
			case why == "" || why == reason.Pending:
				return fmt.Sprintf("waiting to hear whether the state of pod %s can be kept. %s", pod.Name, said.Message), nil
			default:
				return "", fmt.Errorf("pod %s: %s", pod.Name, said.Message)
			}
		}
		return "", err
	})
}

// stateOf is zero for a pod that has no KeptState.
func stateOf(ctx context.Context, c client.Reader, pod *corev1.Pod) (state v1alpha1.KeptState, _ error) {
	name, refusal := podspec.StateName(pod)
	if refusal != nil {
		return state, nil
	}
	err := c.Get(ctx, client.ObjectKey{Namespace: pod.Namespace, Name: name}, &state)
	return state, client.IgnoreNotFound(err)
}

// confirmKept comes after the pods have gone. It returns an error for each whose state was expected, and is not there.
func confirmKept(ctx context.Context, c *kube.Cluster, w workload.WithPods) (lost error) {
	for _, pod := range w.Pods {
		if !willKeep(pod) {
			continue
		}
		lost = errors.Join(lost, c.Await(ctx, w.String(), func() (string, error) {
			state, err := stateOf(ctx, c, pod)
			switch {
			case err != nil:
				return "", err
			case state.Phase == v1alpha1.Saving:
				return fmt.Sprintf("waiting for node %s to tell of the state of pod %s", state.Holder.Node, pod.Name), nil
			case state.Phase != v1alpha1.Kept:
				return "", fmt.Errorf("pod %s has lost its state; %s", pod.Name, cmp.Or(state.Message, "its events say why"))
			}
			c.Say(w.String(), "the state of pod %s is kept", pod.Name)
			return "", nil
		}))
	}
	return lost
}
