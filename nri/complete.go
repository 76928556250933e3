package nri

import (
	"context"
	"log/slog"
	"os"
	"time"

	"github.com/containerd/nri/pkg/api"
	corev1 "k8s.io/api/core/v1"

	"github.com/rekindle-dev/rekindle/nri/worker"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/container/record"
	"github.com/rekindle-dev/rekindle/plugin/podspec"
)

// isIncomplete reports whether a plan lacks something that may be known in a moment. Only this container's start waits for that.
func (n *Plugin) isIncomplete(p record.Plan) bool {
	return p.Image.ConfigDigest == "" || n.mayChange(p) || p.Facts.Unconfirmed && p.Prepared()
}

// mayChange reports whether facts that come late may yet select the container, or put other settings in place of a mistake.
func (n *Plugin) mayChange(p record.Plan) bool { return p.Facts.Unseen || n.lacksSavedSettings(p) }

func (n *Plugin) lacksSavedSettings(p record.Plan) bool {
	source := p.Request.RestoreFrom
	return p.Shared && source != nil && len(p.Request.Containers) == 0 && len(n.savedSettings(p.Pod.Namespace, source.Name)) == 0
}

// completePlan plans again, once what was lacking has come or has had its time.
func (n *Plugin) completePlan(ctx context.Context, first record.Plan, pod *api.PodSandbox, container *api.Container) {
	ctx, cancel := context.WithDeadline(ctx, first.FinalBy.Add(-100*time.Millisecond))
	defer cancel()
	if first.Image.ConfigDigest == "" {
		worker.LogFailure("learn a container's image", n.addFromCRI(ctx, &first))
	}
	declared := n.Workers.PodSoon(ctx, podRef(pod))
	if n.lacksSavedSettings(first) {
		found := make(chan struct{})
		n.Workers.Go(func(context.Context) {
			defer close(found)
			n.prefetch(pod, declared)
		})
		select {
		case <-found:
		case <-time.After(500 * time.Millisecond):
		case <-ctx.Done():
		}
	}
	n.Workers.Cluster.ConfirmRevocations(ctx, first.Pod.Namespace)
	p := n.newPlan(pod, container, declared)
	_, err := os.Stat(n.Workers.Store.Checkout(p.ContainerID).PagesDir())
	if err != nil && first.Refusal != nil {
		p.Refusal = first.Refusal // the container has not been adjusted for a capture
	}
	p.Image = first.Image
	p.Pod.IPs = first.Pod.IPs
	// Later, the runtime may have acted on the first plan.
	if time.Now().Before(first.FinalBy) {
		worker.LogFailure("record a plan", n.Workers.Records.Container(p.ContainerID).WritePlan(p))
	}
}

// addFromCRI adds what NRI does not tell on an older containerd: the image's digest, and in 1.7 the pod's addresses.
func (n *Plugin) addFromCRI(ctx context.Context, p *record.Plan) (err error) {
	if len(p.Pod.IPs) == 0 {
		p.Pod.IPs, err = n.Workers.CRI.PodIPs(ctx, p.SandboxID)
	}
	if err != nil {
		return err
	}
	// A plan without the digest is not acted on, so that comes last.
	p.Image, err = n.Workers.CRI.Image(ctx, p.ContainerID)
	return err
}

// prefetch looks up the snapshots that a pod is likely to need, and starts their download.
func (n *Plugin) prefetch(pod *api.PodSandbox, declared *corev1.Pod) {
	request, mistake := settings.Parse(pod.GetAnnotations())
	restores := mistake == nil && (request.RestoreFrom != nil || request.Mode == settings.ModeAuto)
	onOurRuntime := pod.GetRuntimeHandler() == podspec.RuntimeClass || n.IsDefault.Load()
	if !restores || !onOurRuntime {
		return
	}
	if err := n.Workers.Sharer.Anticipate(podspec.Want(pod.GetNamespace(), pod.GetLabels(), request, declared)); err != nil {
		slog.Debug("nothing is fetched early", "namespace", pod.GetNamespace(), "pod", pod.GetName(), "error", err)
	}
}
