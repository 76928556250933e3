package nri

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/containerd/nri/pkg/api"
	corev1 "k8s.io/api/core/v1"

	"github.com/rekindle-dev/rekindle/nri/kube"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
)

// No handler returns an error, because containerd would fail the container for it.

// RunPodSandbox starts the download that the pod is likely to need.
func (d *daemon) RunPodSandbox(_ context.Context, pod *api.PodSandbox) error {
	if d.sharer != nil && settings.OptedIn(pod.GetAnnotations()) {
		d.work.Go(func() { d.anticipate(pod, d.awaitPod(d.ctx, podRef(pod))) })
	}
	return nil
}

// CreateContainer plans a container, and gives it what a capture or a restore needs.
func (d *daemon) CreateContainer(ctx context.Context, pod *api.PodSandbox, container *api.Container) (*api.ContainerAdjustment, []*api.ContainerUpdate, error) {
	if !settings.OptedIn(pod.GetAnnotations()) {
		return nil, nil, nil
	}
	declared := d.awaitPod(ctx, podRef(pod))
	d.awaitSettings(pod, declared)
	p := d.newPlan(pod, container, declared)
	dir := d.state.Container(p.ContainerID)
	var adjustment *api.ContainerAdjustment
	err := dir.Create()
	if err == nil && !isInit(p) {
		adjustment, err = d.adjust(p, container)
	}
	if err != nil {
		p.Refusal = new(reason.NotPrepared.Because("the node could not prepare the container: %v", err))
	}
	if err := dir.WritePlan(p); err != nil {
		p.Refusal = new(reason.NotPrepared.Because("the node could not record its plan for the container: %v", err))
	}
	d.openGate(p, container)
	return adjustment, nil, nil
}

// PostCreateContainer completes the plan on an older containerd. NRI there does not tell the image's
// digest, and in 1.7 not the pod's addresses.
func (d *daemon) PostCreateContainer(ctx context.Context, _ *api.PodSandbox, container *api.Container) error {
	dir := d.state.Container(container.GetId())
	p, err := dir.Plan()
	if err != nil || p.Image.ConfigDigest != "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if len(p.Pod.IPs) == 0 {
		p.Pod.IPs, err = d.cri.PodIPs(ctx, p.SandboxID)
	}
	// A plan without the digest is not acted on, so that comes last.
	if err == nil {
		p.Image, err = d.cri.Image(ctx, p.ContainerID)
	}
	if err == nil {
		err = dir.WritePlan(p)
	}
	logFailure("complete a container's plan", err)
	return nil
}

// StartContainer comes before the container's first instruction, so no client can be ahead of the hold.
func (d *daemon) StartContainer(_ context.Context, _ *api.PodSandbox, container *api.Container) error {
	var starting *gate
	if d.withGate(container.GetId(), func(g *gate) { starting = g }) {
		starting.holdClients()
	}
	return nil
}

// PostStartContainer lets the gate begin at once.
func (d *daemon) PostStartContainer(_ context.Context, _ *api.PodSandbox, container *api.Container) error {
	d.withGate(container.GetId(), (*gate).wake)
	return nil
}

// StopContainer is also sent for a container that exits by itself.
func (d *daemon) StopContainer(_ context.Context, _ *api.PodSandbox, container *api.Container) ([]*api.ContainerUpdate, error) {
	d.withGate(container.GetId(), func(g *gate) { g.stopped() })
	return nil, nil
}

// RemoveContainer lets the gate remove what the node keeps for the container.
func (d *daemon) RemoveContainer(_ context.Context, _ *api.PodSandbox, container *api.Container) error {
	d.withGate(container.GetId(), func(g *gate) { g.removed() })
	return nil
}

// RemovePodSandbox removes what the node keeps for the pod.
func (d *daemon) RemovePodSandbox(_ context.Context, pod *api.PodSandbox) error {
	if settings.OptedIn(pod.GetAnnotations()) {
		d.work.Go(func() { d.discardPod(pod.GetUid()) })
	}
	return nil
}

// Synchronize makes up for the events that were missed. containerd lists no container that has exited.
func (d *daemon) Synchronize(_ context.Context, pods []*api.PodSandbox, containers []*api.Container) ([]*api.ContainerUpdate, error) {
	sandboxes, listed := map[string]*api.PodSandbox{}, map[string]bool{}
	for _, pod := range pods {
		sandboxes[pod.GetId()] = pod
	}
	for _, container := range containers {
		listed[container.GetId()] = true
		if pod := sandboxes[container.GetPodSandboxId()]; settings.OptedIn(pod.GetAnnotations()) {
			d.adopt(pod, container)
		}
	}
	d.sweep(listed, func(uid string) bool {
		return slices.ContainsFunc(pods, func(pod *api.PodSandbox) bool { return pod.GetUid() == uid })
	})
	d.announce(true)
	slog.Info("connected to containerd", "pods", len(pods), "containers", len(containers))
	return nil, nil
}

func (d *daemon) adopt(pod *api.PodSandbox, container *api.Container) {
	if d.withGate(container.GetId(), (*gate).wake) {
		return
	}
	dir := d.state.Container(container.GetId())
	p, err := dir.Plan()
	if err != nil {
		if p = d.newPlan(pod, container, d.cluster.Pod(podRef(pod))); p.Refusal == nil {
			p.Refusal = new(reason.NotPrepared.Because("rekindled was not connected to containerd when the container was created; the next start tries again"))
		}
		if err = dir.Create(); err == nil {
			err = dir.WritePlan(p)
		}
		logFailure("record a plan", err)
	}
	d.openGate(p, container)
}

// awaitPod waits well within the time that NRI gives a plugin.
func (d *daemon) awaitPod(ctx context.Context, ref kube.PodRef) *corev1.Pod {
	ctx, cancel := context.WithTimeout(ctx, 300*time.Millisecond)
	defer cancel()
	return d.cluster.AwaitPod(ctx, ref)
}
