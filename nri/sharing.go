package nri

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/rekindle-dev/rekindle/nri/share"
	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

func (d *daemon) startSharing() error {
	d.notePushes()
	d.sharer = share.Start(d.ctx, share.Node{
		Config: d.config, Machine: d.node, Cluster: d.cluster, Metrics: d.metrics, Ready: d.recovered,
		Disabled: d.disabled, Withdrawn: d.isWithdrawn, Pushed: d.notePushes,
		Warn: func(outcome reason.Outcome) {
			slog.Warn("registry", "reason", outcome.Reason, "message", outcome.Message)
			logFailure("send an event", d.reporter.WarnOfNode(d.ctx, outcome))
		},
	})
	d.work.Go(d.sharer.Wait)
	return d.serveFetches()
}

// notePushes passes the store's record of them on to the pods and the Node.
func (d *daemon) notePushes() {
	// Each is some bytes on the Node. The controller needs only those that it has not seen.
	const published, publishedFailures = 100, 20
	all, err := d.store.All()
	logFailure("list snapshots", err)
	slices.SortFunc(all, func(a, b store.Snapshot) int { return b.Created.Compare(a.Created) })
	pushes, failures := exchange.Pushes{}, 0
	for _, s := range all {
		switch state := s.Sharing(d.config.Registry); {
		case s.Request == "" || len(pushes) == published:
		case state.Reason == reason.Pushed:
			pushes[s.ID] = ""
		case (state.Reason == reason.PushFailed || state.Reason == reason.NotShared) && failures < publishedFailures:
			pushes[s.ID], failures = state.Message, failures+1
		}
	}
	d.pushes.Store(&pushes)
	d.nodeWoken.send()
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, g := range d.gates {
		g.wake()
	}
}

// showPush follows the container's last snapshot into the registry.
func (g *gate) showPush() {
	summary := g.progress.Snapshot
	if g.d.sharer == nil || summary == nil || summary.Registry == reason.Pushed {
		return
	}
	if s, ok := g.d.store.Lookup(g.pod.Namespace, summary.ID); ok && s.Sharing(g.d.config.Registry).Reason != summary.Registry {
		g.report.Push, g.progress.Snapshot = s.Sharing(g.d.config.Registry), s.Summary(g.d.config.Registry)
		g.save()
		g.publish()
	}
}

// answerSharing carries out the Node's orders that need the registry, each beside the others.
func (d *daemon) answerSharing(node *corev1.Node, changes exchange.Annotations) {
	var wanted string
	if pushes := d.pushes.Load(); pushes != nil && len(*pushes) > 0 {
		wanted = exchange.Encode(*pushes)
	}
	if node.Annotations[exchange.PushesKey] != wanted {
		if changes[exchange.PushesKey] = &wanted; wanted == "" {
			changes[exchange.PushesKey] = nil
		}
	}
	for uid, namespace := range exchange.Unshares(node.Annotations) {
		d.carryOut(exchange.UnsharePrefix+uid, func() *string {
			d.unshare(namespace, uid)
			return nil
		})
	}
	for id, order := range exchange.Prefetches(node.Annotations) {
		if order.Failure == nil {
			d.carryOut(exchange.PrefetchPrefix+id, func() *string { return d.prefetch(order) })
		}
	}
}

// carryOut runs work unless it runs already, and gives the order's annotation the value that it returns.
func (d *daemon) carryOut(key string, work func() *string) {
	if _, running := d.orders.LoadOrStore(key, true); running {
		return
	}
	d.work.Go(func() {
		answer := work()
		if node := d.cluster.Node(); node == nil || node.Annotations[key] == "" {
			answer = nil // whoever asked has left
		}
		for d.ctx.Err() == nil && d.cluster.AnnotateNode(d.ctx, exchange.Annotations{key: answer}) != nil {
			time.Sleep(pollPeriod)
		}
		// Until then the watch may still show the order.
		time.AfterFunc(10*pollPeriod, func() {
			d.orders.Delete(key)
			d.nodeWoken.send()
		})
	})
}

// unshare gives up after some minutes. A sweep then finds the snapshots.
func (d *daemon) unshare(namespace, uid string) {
	const tries = 8
	for try := 0; d.sharer != nil; try++ {
		ctx, cancel := context.WithTimeout(d.ctx, time.Minute)
		err := d.sharer.Unshare(ctx, namespace, uid)
		if cancel(); err == nil || try == tries {
			logFailure("delete a PodSnapshot from the registry", err)
			return
		}
		select {
		case <-time.After(time.Second << try):
		case <-d.ctx.Done():
			return
		}
	}
}

func (d *daemon) prefetch(order exchange.Prefetch) (answer *string) {
	err := errors.New("the node has no registry; set registry in its config")
	if d.sharer != nil {
		var downloads []*share.Download
		downloads, err = d.sharer.Prefetch(order.Want)
		for _, download := range downloads {
			err = cmp.Or(err, download.Wait(d.ctx))
		}
	}
	if err == nil {
		return nil
	}
	order.Failure = new(reason.Of(err, reason.RegistryUnavailable))
	return new(exchange.Encode(order))
}
