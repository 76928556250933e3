// Package nri holds the daemon's NRI handlers. They plan each container of a pod that opted in, adjust
// it, and pass its events on to its worker.
//
// NRI serves one call at a time for the whole node, so no handler waits for another program.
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

// Plugin handles the NRI events that the relay passes on.
type Plugin struct {
	Workers *worker.Pool
	Machine fingerprint.Node
	// Connected is called each time that containerd has listed its containers.
	Connected func()
	// IsDefault is set while Rekindle's is containerd's default handler.
	IsDefault atomic.Bool
}

// Handle takes one of NRI's events.
func (n *Plugin) Handle(event *api.StateChangeEvent) *api.ContainerAdjustment {
	if w, followed := n.Workers.Find(event.GetContainer().GetId()); followed {
		tell(w, event.GetEvent())
	}
	pod := event.GetPod()
	if !settings.OptedIn(pod.GetAnnotations()) {
		return nil
	}
	switch event.GetEvent() {
	case api.Event_RUN_POD_SANDBOX:
		n.runPod(pod)
	case api.Event_CREATE_CONTAINER:
		return n.create(pod, event.GetContainer())
	case api.Event_POST_CREATE_CONTAINER:
		n.postCreate(pod, event.GetContainer())
	case api.Event_REMOVE_POD_SANDBOX:
		n.Workers.RemovePod(pod.GetUid())
	}
	return nil
}

func tell(w *worker.Worker, event api.Event) {
	switch event {
	case api.Event_START_CONTAINER:
		w.HoldClients() // before the container's first instruction, so no client can be ahead of the hold
	case api.Event_POST_START_CONTAINER:
		w.Wake()
	case api.Event_STOP_CONTAINER: // also for a container that exits by itself
		w.Exit()
	case api.Event_REMOVE_CONTAINER:
		w.Remove()
	}
}

// runPod gets what the pod's containers are likely to need.
func (n *Plugin) runPod(pod *api.PodSandbox) {
	n.Workers.Cluster.Hurry()
	n.Workers.Go(func(ctx context.Context) { n.Workers.Cluster.ConfirmRevocations(ctx, pod.GetNamespace()) })
	if n.Workers.Sharer != nil {
		n.Workers.Go(func(ctx context.Context) { n.prefetch(pod, n.Workers.PodSoon(ctx, podRef(pod))) })
	}
}

// create plans a container, and gives it what a capture or a restore needs.
func (n *Plugin) create(pod *api.PodSandbox, container *api.Container) *api.ContainerAdjustment {
	p := n.newPlan(pod, container, n.Workers.Cluster.Pod(podRef(pod)))
	adjustment, err := n.adjust(p, container)
	if err != nil {
		p.Refusal = new(reason.NotPrepared.Because("the node could not prepare the container: %v", err))
	}
	if err := n.Workers.Records.Container(p.ContainerID).WritePlan(p); err != nil {
		p.Refusal = new(reason.NotPrepared.Because("the node could not record its plan for the container: %v", err))
	}
	n.Workers.Start(p, createdAt(container))
	return adjustment
}

// postCreate has an incomplete plan completed in the background. It comes before the runtime's create.
func (n *Plugin) postCreate(pod *api.PodSandbox, container *api.Container) {
	dir := n.Workers.Records.Container(container.GetId())
	p, err := dir.Plan()
	if err != nil || !n.isIncomplete(p) {
		return
	}
	p.FinalBy = time.Now().Add(record.LongestPlanning)
	worker.LogFailure("record a plan", dir.WritePlan(p))
	n.Workers.Go(func(ctx context.Context) { n.completePlan(ctx, p, pod, container) })
}

func createdAt(container *api.Container) time.Time {
	if container.GetCreatedAt() == 0 {
		return time.Now()
	}
	return time.Unix(0, container.GetCreatedAt())
}

// Synchronize makes up for the events that were missed. It is given no container that has exited.
func (n *Plugin) Synchronize(pods []*api.PodSandbox, containers []*api.Container) {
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
	n.Workers.Adopted()
	n.Workers.Sweep(containerIDs, podUIDs)
	n.Connected()
	slog.Info("connected to containerd", "pods", len(pods), "containers", len(containers))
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
		if p.Keeps() {
			n.Workers.Go(func(ctx context.Context) { n.Workers.YieldToState(ctx, p) })
		}
	}
	n.Workers.Start(p, createdAt(container))
}
