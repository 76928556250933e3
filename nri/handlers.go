// Package nri holds the daemon's NRI handlers. They plan each container of a pod that opted in, adjust
// it, and pass its events on to its worker.
//
// NRI serves one call at a time for the whole node, so no handler waits for another program. None
// returns an error either, because containerd would fail the container for it.
package nri

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/containerd/nri/pkg/api"

	"github.com/rekindle-dev/rekindle/nri/worker"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/container/record"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/fingerprint"
)

// Plugin is the NRI plugin.
type Plugin struct {
	Workers *worker.Pool
	Machine fingerprint.Node
	// Connected is called each time that containerd has listed its containers.
	Connected func()
	// IsDefault is set while Rekindle's is containerd's default handler.
	IsDefault atomic.Bool
}

// RunPodSandbox starts the download that the pod is likely to need.
func (n *Plugin) RunPodSandbox(_ context.Context, pod *api.PodSandbox) error {
	if n.Workers.Sharer != nil && settings.OptedIn(pod.GetAnnotations()) {
		n.Workers.Go(func(ctx context.Context) { n.prefetch(pod, n.Workers.PodSoon(ctx, podRef(pod))) })
	}
	return nil
}

// CreateContainer plans a container, and gives it what a capture or a restore needs.
func (n *Plugin) CreateContainer(
	_ context.Context, pod *api.PodSandbox, container *api.Container,
) (*api.ContainerAdjustment, []*api.ContainerUpdate, error) {
	if !settings.OptedIn(pod.GetAnnotations()) {
		return nil, nil, nil
	}
	p := n.newPlan(pod, container, n.Workers.Cluster.Pod(podRef(pod)))
	adjustment, err := n.adjust(p, container)
	if err != nil {
		p.Refusal = new(reason.NotPrepared.Because("the node could not prepare the container: %v", err))
	}
	if err := n.Workers.Records.Container(p.ContainerID).WritePlan(p); err != nil {
		p.Refusal = new(reason.NotPrepared.Because("the node could not record its plan for the container: %v", err))
	}
	n.Workers.Start(p, createdAt(container))
	return adjustment, nil, nil
}

// PostCreateContainer has an incomplete plan completed in the background. It comes before the runtime's create.
func (n *Plugin) PostCreateContainer(_ context.Context, pod *api.PodSandbox, container *api.Container) error {
	dir := n.Workers.Records.Container(container.GetId())
	p, err := dir.Plan()
	if err != nil || !n.isIncomplete(p) {
		return nil
	}
	p.FinalBy = time.Now().Add(record.LongestPlanning)
	worker.LogFailure("record a plan", dir.WritePlan(p))
	n.Workers.Go(func(ctx context.Context) { n.completePlan(ctx, p, pod, container) })
	return nil
}

func createdAt(container *api.Container) time.Time {
	if container.GetCreatedAt() == 0 {
		return time.Now()
	}
	return time.Unix(0, container.GetCreatedAt())
}

// StartContainer comes before the container's first instruction, so no client can be ahead of the hold.
func (n *Plugin) StartContainer(_ context.Context, _ *api.PodSandbox, container *api.Container) error {
	if w, ok := n.Workers.Find(container.GetId()); ok {
		w.HoldClients()
	}
	return nil
}

// PostStartContainer lets the worker begin at once.
func (n *Plugin) PostStartContainer(_ context.Context, _ *api.PodSandbox, container *api.Container) error {
	if w, ok := n.Workers.Find(container.GetId()); ok {
		w.Wake()
	}
	return nil
}

// StopContainer is also sent for a container that exits by itself.
func (n *Plugin) StopContainer(_ context.Context, _ *api.PodSandbox, container *api.Container) ([]*api.ContainerUpdate, error) {
	if w, ok := n.Workers.Find(container.GetId()); ok {
		w.Exit()
	}
	return nil, nil
}

// RemoveContainer lets the worker remove what the node keeps for the container.
func (n *Plugin) RemoveContainer(_ context.Context, _ *api.PodSandbox, container *api.Container) error {
	if w, ok := n.Workers.Find(container.GetId()); ok {
		w.Remove()
	}
	return nil
}

// RemovePodSandbox removes what the node keeps for the pod.
func (n *Plugin) RemovePodSandbox(_ context.Context, pod *api.PodSandbox) error {
	if settings.OptedIn(pod.GetAnnotations()) {
		n.Workers.RemovePod(pod.GetUid())
	}
	return nil
}

// Synchronize makes up for the events that were missed. containerd lists no container that has exited.
func (n *Plugin) Synchronize(
	_ context.Context, pods []*api.PodSandbox, containers []*api.Container,
) ([]*api.ContainerUpdate, error) {
	sandboxes := map[string]*api.PodSandbox{}
	podUIDs := map[string]bool{}
	for _, pod := range pods {
		sandboxes[pod.GetId()] = pod
		podUIDs[pod.GetUid()] = true
	}
	containerIDs := map[string]bool{}
	for _, container := range containers {
		containerIDs[container.GetId()] = true
		if pod := sandboxes[container.GetPodSandboxId()]; settings.OptedIn(pod.GetAnnotations()) {
			n.adopt(pod, container)
		}
	}
	n.Workers.Sweep(containerIDs, podUIDs)
	n.Connected()
	slog.Info("connected to containerd", "pods", len(pods), "containers", len(containers))
	return nil, nil
}

// adopt gives a worker to a container that was created while this daemon was not connected.
func (n *Plugin) adopt(pod *api.PodSandbox, container *api.Container) {
	if w, ok := n.Workers.Find(container.GetId()); ok {
		w.Wake()
		return
	}
	dir := n.Workers.Records.Container(container.GetId())
	p, err := dir.Plan()
	if err != nil {
		p = n.newPlan(pod, container, n.Workers.Cluster.Pod(podRef(pod)))
		if p.Refusal == nil {
			p.Refusal = new(reason.NotPrepared.Because(
				"rekindled was not connected to containerd when the container was created; the next start tries again"))
		}
		worker.LogFailure("record a plan", dir.WritePlan(p))
	}
	n.Workers.Start(p, createdAt(container))
}
