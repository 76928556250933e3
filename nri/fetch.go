package nri

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/containerd/nri/pkg/api"
	corev1 "k8s.io/api/core/v1"

	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/podspec"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// anticipate starts what a pod is likely to need on its way, while its images are pulled.
func (d *daemon) anticipate(pod *api.PodSandbox, declared *corev1.Pod) {
	request, err := settings.Parse(pod.GetAnnotations())
	if err != nil || request.RestoreFrom == nil && request.Mode != settings.ModeAuto || pod.GetRuntimeHandler() != podspec.RuntimeClass && !d.isDefault.Load() {
		return
	}
	if err := d.sharer.Anticipate(podspec.Want(pod.GetNamespace(), pod.GetLabels(), request, declared)); err != nil {
		slog.Debug("nothing is fetched early", "namespace", pod.GetNamespace(), "pod", pod.GetName(), "error", err)
	}
}

// awaitSettings gives the look-up a moment for a pod that takes its settings from a snapshot. NRI
// serves no other container meanwhile, so a registry that has let it run out gets none for a while.
func (d *daemon) awaitSettings(pod *api.PodSandbox, declared *corev1.Pod) {
	const patience, respite = 500 * time.Millisecond, 30 * time.Second
	request, _ := settings.Parse(pod.GetAnnotations()) // a pod with a mistake restores nothing
	if d.sharer == nil || request.RestoreFrom == nil || len(request.Containers) > 0 || len(d.named(pod.GetNamespace(), request.RestoreFrom.Name)) > 0 {
		return
	}
	if slow := d.registrySlowAt.Load(); slow != nil && time.Since(*slow) < respite {
		return
	}
	done := make(chan struct{})
	d.work.Go(func() {
		defer close(done)
		d.anticipate(pod, declared)
	})
	select {
	case <-done:
	case <-time.After(patience):
		d.registrySlowAt.Store(new(time.Now()))
	}
}

// named lists the snapshots of a name that the node has, or is about to.
func (d *daemon) named(namespace, name string) []store.Snapshot {
	var incoming []store.Snapshot
	if d.sharer != nil {
		incoming = d.sharer.Incoming(namespace) // first, or one that arrives now would be in neither list
	}
	stored, err := d.store.In(namespace)
	logFailure("list snapshots", err)
	return store.Named(append(incoming, stored...), name, d.cluster.Owner(namespace, name))
}

// serveFetches answers the runtimes until the daemon stops.
func (d *daemon) serveFetches() error {
	if err := os.RemoveAll(d.state.FetchSocket()); err != nil {
		return err
	}
	listener, err := net.Listen("unix", d.state.FetchSocket())
	if err != nil {
		return err
	}
	server := &http.Server{Handler: d.sharer.Handler(), ReadHeaderTimeout: time.Minute}
	context.AfterFunc(d.ctx, func() { server.Close() })
	d.work.Go(func() { _ = server.Serve(listener) }) // it ends with the daemon
	return nil
}
