package relay

import (
	"context"
	"errors"

	"github.com/containerd/nri/pkg/api"

	"github.com/rekindle-dev/rekindle/plugin/api/settings"
)

// NRI subscribes a plugin to the events for which it has a method.

func (r *relay) Synchronize(
	_ context.Context, pods []*api.PodSandbox, containers []*api.Container,
) ([]*api.ContainerUpdate, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, pod := range pods {
		r.pods[pod.GetId()] = pod
	}
	for _, container := range containers {
		r.containers[container.GetId()] = container
	}
	close(r.synchronized)
	return nil, nil
}

func (r *relay) RunPodSandbox(ctx context.Context, pod *api.PodSandbox) error {
	r.pass(ctx, api.Event_RUN_POD_SANDBOX, pod, nil)
	return nil
}

func (r *relay) RemovePodSandbox(ctx context.Context, pod *api.PodSandbox) error {
	r.pass(ctx, api.Event_REMOVE_POD_SANDBOX, pod, nil)
	return nil
}

func (r *relay) CreateContainer(
	ctx context.Context, pod *api.PodSandbox, container *api.Container,
) (*api.ContainerAdjustment, []*api.ContainerUpdate, error) {
	adjustment := r.pass(ctx, api.Event_CREATE_CONTAINER, pod, container)
	// Without a plan it would start cold, past any state that waits for it. kubelet tries again.
	if adjustment == nil && settings.KeepsState(pod.GetAnnotations()) {
		return nil, nil, errors.New("the pod keeps its state, so it waits until rekindled is back")
	}
	return adjustment, nil, nil
}

func (r *relay) PostCreateContainer(ctx context.Context, pod *api.PodSandbox, container *api.Container) error {
	r.pass(ctx, api.Event_POST_CREATE_CONTAINER, pod, container)
	return nil
}

func (r *relay) StartContainer(ctx context.Context, pod *api.PodSandbox, container *api.Container) error {
	r.pass(ctx, api.Event_START_CONTAINER, pod, container)
	return nil
}

func (r *relay) PostStartContainer(ctx context.Context, pod *api.PodSandbox, container *api.Container) error {
	r.pass(ctx, api.Event_POST_START_CONTAINER, pod, container)
	return nil
}

func (r *relay) StopContainer(
	ctx context.Context, pod *api.PodSandbox, container *api.Container,
) ([]*api.ContainerUpdate, error) {
	r.pass(ctx, api.Event_STOP_CONTAINER, pod, container)
	return nil, nil
}

func (r *relay) RemoveContainer(ctx context.Context, pod *api.PodSandbox, container *api.Container) error {
	r.pass(ctx, api.Event_REMOVE_CONTAINER, pod, container)
	return nil
}
