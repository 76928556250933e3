package worker

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/rekindle-dev/rekindle/nri/cri"
	"github.com/rekindle-dev/rekindle/nri/kube"
	"github.com/rekindle-dev/rekindle/plugin/container/network"
)

// cleanUp removes what the node keeps for the container: its pages once it has exited, and the rest once it is removed.
func (w *Worker) cleanUp() {
	p := w.pool
	<-w.alive.Done()
	if w.listed.Err() == nil {
		LogFailure("let go of a snapshot's pages", p.Store.Checkout(w.id).Empty())
	}
	<-w.listed.Done()
	if w.daemonStopping() {
		return
	}
	p.removeContainer(w.id)
	p.Reporter.Forget(w.pod, w.id)
	p.mu.Lock()
	delete(p.workers, w.id)
	p.mu.Unlock()
	p.forgetStop(w.pod)
	p.removePodOnceGone(w.pod)
}

// Sweep removes what the node keeps for the containers and pods that containerd did not list.
func (p *Pool) Sweep(containerIDs, podUIDs map[string]bool) {
	planned, err := p.Records.Containers()
	LogFailure("list the plans", err)
	checkedOut, err := p.Store.Checkouts()
	LogFailure("list the checkouts", err)
	for id := range sets.New(slices.Concat(planned, checkedOut)...) {
		if !containerIDs[id] {
			w, followed := p.Find(id)
			if followed {
				p.Go(w.recheck)
			} else {
				p.Go(func(context.Context) { p.removeContainer(id) })
			}
		}
	}
	uids, err := p.Records.Pods()
	LogFailure("list the pods' records", err)
	for _, uid := range uids {
		if !podUIDs[uid] {
			p.RemovePod(uid)
		}
	}
}

// recheck asks CRI whether the container has exited or been removed.
func (w *Worker) recheck(ctx context.Context) {
	container, err := w.pool.CRI.Container(ctx, w.id)
	if cri.NotFound(err) {
		w.Remove()
	} else if container.Exited() {
		w.Exit()
	}
}

func (p *Pool) removeContainer(id string) {
	<-p.Recovered
	dir := p.Records.Container(id)
	LogFailure("stop watching a pod's network", network.End(string(dir)))
	LogFailure("remove a container's records", dir.Remove())
	LogFailure("remove a container's checkout", p.Store.Checkout(id).Remove())
}

// RemovePod removes a pod's records, in the background. Those of one that runs on in another sandbox stay.
func (p *Pool) RemovePod(uid string) {
	if slices.ContainsFunc(p.all(), func(w *Worker) bool { return w.pod.UID == uid && w.alive.Err() == nil }) {
		return
	}
	p.Go(func(context.Context) { LogFailure("remove a pod's records", p.Records.RemovePod(uid)) })
}

// removePodOnceGone makes up for containerd, which does not tell of the removal of a pod from before its own restart.
func (p *Pool) removePodOnceGone(ref kube.PodRef) {
	_ = wait.PollUntilContextCancel(p.ctx, pollPeriod, true, func(ctx context.Context) (done bool, _ error) {
		if !p.Records.HasPod(ref.UID) || len(p.inPod(ref)) > 0 {
			return true, nil
		}
		sandboxes, err := p.CRI.Sandboxes(ctx, ref.UID)
		if err != nil || len(sandboxes) > 0 {
			return false, nil
		}
		p.RemovePod(ref.UID)
		return true, nil
	})
}
