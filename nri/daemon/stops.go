package daemon

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/rekindle-dev/rekindle/nri/cri"
	"github.com/rekindle-dev/rekindle/nri/kube"
)

// apiPatience bounds the wait for the API server's pods. A kubelet that cannot reach it hears of no deletion either.
const apiPatience = 5 * time.Second

// awaitNoStops returns once no pod is known to be stopping. A relay that registered sooner would hold up every container
// of the node until that stop has ended. containerd does not tell of a stop under way, so this goes by the API server.
func (d *daemon) awaitNoStops(ctx context.Context) error {
	if !d.Cluster.Configured() {
		return nil
	}
	var awaited string
	return wait.PollUntilContextCancel(ctx, 500*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		listing, err := d.CRI.List(ctx)
		if err != nil {
			return false, err
		}
		running := slices.DeleteFunc(listing.Running, func(c cri.RunningContainer) bool { return !c.FromAPIServer() })
		if len(running) == 0 || !d.Cluster.AwaitPods(ctx, apiPatience) {
			return true, nil
		}
		at := slices.IndexFunc(running, d.isStopping)
		if at < 0 {
			return true, nil
		}
		names := running[at].Sandbox.GetMetadata()
		pod := names.GetNamespace() + "/" + names.GetName()
		if pod != awaited {
			awaited = pod
			slog.Warn("waiting for a pod to stop, so as not to hold up containerd; new containers start cold meanwhile", "pod", pod)
			d.announce(link{awaited: pod})
			tellSystemd()
			d.resume(running)
		}
		return false, nil
	})
}

// isStopping also covers a pod that was deleted by force, which the API server no longer has.
func (d *daemon) isStopping(c cri.RunningContainer) bool {
	names := c.Sandbox.GetMetadata()
	pod := d.Cluster.Pod(kube.PodRef{Namespace: names.GetNamespace(), Name: names.GetName(), UID: names.GetUid()})
	return pod == nil || pod.DeletionTimestamp != nil
}

// resume follows the containers that the last daemon planned, because their applications may wait for postCheckpoint.
func (d *daemon) resume(running []cri.RunningContainer) {
	for _, container := range running {
		if _, followed := d.workers.Find(container.GetId()); followed {
			continue
		}
		if plan, err := d.Records.Container(container.GetId()).Plan(); err == nil {
			d.workers.Start(plan, time.Unix(0, container.GetCreatedAt()))
		}
	}
	d.workers.Adopted()
}
