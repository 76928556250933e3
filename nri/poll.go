package nri

import (
	"context"
	"errors"

	"github.com/containerd/nri/pkg/api"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/rekindle-dev/rekindle/plugin/api/settings"
)

// Poll stands in for NRI's events where the daemon may not connect. It adopts each container once that runs.
func (n *Plugin) Poll(ctx context.Context) error {
	listing, err := n.Workers.CRI.List(ctx)
	if err != nil {
		return err
	}
	running := map[string]bool{}
	for _, c := range listing.Running {
		running[c.GetId()] = true
		if _, followed := n.Workers.Find(c.GetId()); !followed && settings.OptedIn(c.Sandbox.GetAnnotations()) {
			err = errors.Join(err, n.adoptListed(ctx, c.Sandbox, c.Container))
		}
	}
	n.Workers.Adopted()
	n.Workers.Sweep(running, listing.PodUIDs)
	return err
}

func (n *Plugin) adoptListed(ctx context.Context, sandbox *runtimeapi.PodSandbox, container *runtimeapi.Container) error {
	ips, err := n.Workers.CRI.PodIPs(ctx, sandbox.GetId())
	if err != nil {
		return err
	}
	names := sandbox.GetMetadata()
	pod := &api.PodSandbox{
		Id: sandbox.GetId(), Name: names.GetName(), Namespace: names.GetNamespace(), Uid: names.GetUid(),
		Labels: sandbox.GetLabels(), Annotations: sandbox.GetAnnotations(),
	}
	for _, ip := range ips {
		pod.Ips = append(pod.Ips, ip.String())
	}
	if len(ips) > 0 { // CRI gives none for a pod on the node's network
		pod.Linux = &api.LinuxPodSandbox{Namespaces: []*api.LinuxNamespace{{Type: "network"}}}
	}
	n.adopt(pod, &api.Container{
		Id: container.GetId(), Name: container.GetMetadata().GetName(), CreatedAt: container.GetCreatedAt(),
		Annotations: container.GetAnnotations(),
	})
	return nil
}
