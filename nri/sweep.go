package nri

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/rekindle-dev/rekindle/nri/kube"
	"github.com/rekindle-dev/rekindle/plugin/container/network"
)

// sweep removes what the node keeps for containers and pods that are gone.
func (d *daemon) sweep(listed map[string]bool, podExists func(uid string) bool) {
	planned, err := d.state.Containers()
	logFailure("list the plans", err)
	checkedOut, err := d.store.Checkouts()
	logFailure("list the checkouts", err)
	for _, id := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(planned, checkedOut)))) {
		if !listed[id] && !d.withGate(id, (*gate).recheck) {
			d.work.Go(func() { d.discard(id) })
		}
	}
	uids, err := d.state.Pods()
	logFailure("list the pods' records", err)
	for _, uid := range slices.DeleteFunc(uids, podExists) {
		d.work.Go(func() { d.discardPod(uid) })
	}
}

func (d *daemon) discardPod(uid string) { logFailure("remove a pod's records", d.state.RemovePod(uid)) }

// outlivePod makes up for containerd, which does not tell of the removal of a pod from before its own restart.
func (d *daemon) outlivePod(ref kube.PodRef) {
	_ = wait.PollUntilContextCancel(d.ctx, pollPeriod, true, func(ctx context.Context) (done bool, _ error) {
		if !d.state.HasPod(ref.UID) || d.hasGate(ref) {
			return true, nil
		}
		sandboxes, err := d.cri.Sandboxes(ctx, ref.UID)
		if done = err == nil && len(sandboxes) == 0; done {
			d.discardPod(ref.UID)
		}
		return done, nil
	})
}

func (d *daemon) hasGate(ref kube.PodRef) bool {
	return d.hasGateNamed(ref, func(string) bool { return true })
}

func (d *daemon) discard(containerID string) {
	<-d.recovered
	logFailure("stop watching a pod's network", network.End(string(d.state.Container(containerID))))
	logFailure("remove a container's records", d.state.Container(containerID).Remove())
	logFailure("remove a container's checkout", d.store.Checkout(containerID).Remove())
}
