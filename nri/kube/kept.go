package kube

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/rekindle-dev/rekindle/plugin/api/v1alpha1"
)

const keptStates = "keptstates"

var errNotConnected = errors.New("rekindled has no connection to an API server")

// KeptState asks the API server, and returns nil if there is none.
func (c *Cluster) KeptState(ctx context.Context, key cache.ObjectName) (*v1alpha1.KeptState, error) {
	client := c.api.Load().kept
	if client == nil {
		return nil, errNotConnected
	}
	var state v1alpha1.KeptState
	err := client.Get().Timeout(requestLimit).Namespace(key.Namespace).Resource(keptStates).Name(key.Name).Do(ctx).Into(&state)
	// Where the resource as a whole is not served, as for a moment after the server's start, the error names no object.
	if answer, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsNotFound(err) {
		if !apierrors.HasStatusCause(answer, metav1.CauseTypeUnexpectedServerResponse) {
			return nil, nil
		}
	}
	if err != nil {
		return nil, err
	}
	return &state, nil
}

// ListKeptStates asks the API server.
func (c *Cluster) ListKeptStates(ctx context.Context) ([]v1alpha1.KeptState, error) {
	client := c.api.Load().kept
	if client == nil {
		return nil, errNotConnected
	}
	var list v1alpha1.KeptStateList
	err := client.Get().Resource(keptStates).Do(ctx).Into(&list)
	return list.Items, err
}

// WriteKeptState creates or replaces one. It fails unless the API server has it as it was read, or lacks one that is new.
func (c *Cluster) WriteKeptState(ctx context.Context, state *v1alpha1.KeptState) error {
	client := c.api.Load().kept
	request := client.Post()
	if state.ResourceVersion != "" {
		request = client.Put().Name(state.Name)
	}
	var written v1alpha1.KeptState
	err := request.Timeout(requestLimit).Namespace(state.Namespace).Resource(keptStates).Body(state).Do(ctx).Into(&written)
	if err == nil {
		*state = written
	}
	return err
}

// DeleteKeptState likewise fails if it has changed.
func (c *Cluster) DeleteKeptState(ctx context.Context, state *v1alpha1.KeptState) error {
	options := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &state.UID, ResourceVersion: &state.ResourceVersion}}
	request := c.api.Load().kept.Delete().Timeout(requestLimit)
	return request.Namespace(state.Namespace).Resource(keptStates).Name(state.Name).Body(&options).Do(ctx).Error()
}

// LivePod is Pod for when the watch may be behind. It returns nil for a pod that is gone.
func (c *Cluster) LivePod(ctx context.Context, ref PodRef) (*corev1.Pod, error) {
	core := c.api.Load().core
	if core == nil {
		return nil, errNotConnected
	}
	pod := &corev1.Pod{}
	err := core.Get().Namespace(ref.Namespace).Resource("pods").Name(ref.Name).Do(ctx).Into(pod)
	if apierrors.IsNotFound(err) || err == nil && refOf(pod) != ref {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return pod, nil
}

// Gone reports whether the watch knows that the node no longer has a pod.
func (c *Cluster) Gone(ref PodRef) bool { return c.api.Load().pods.synced() && c.Pod(ref) == nil }

// Cordoned reports whether the node takes no new pods, as in a drain.
func (c *Cluster) Cordoned() bool {
	node := c.node()
	return node != nil && node.Spec.Unschedulable
}
