package nri

import (
	"log/slog"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
)

// serveNode keeps up the daemon's side of the Node's annotations.
func (d *daemon) serveNode() {
	info := exchange.ThisRelease()
	info.Sharing = d.sharer != nil
	var recorded *string // the lifecycles that the store has
	var lastFailure string
	for retry := (<-chan time.Time)(nil); ; {
		select {
		case <-d.nodeWoken:
		case <-retry:
		case <-d.ctx.Done():
			return
		}
		retry = nil
		d.recordSwitch()
		node := d.cluster.Node()
		if node == nil {
			continue
		}
		if published := node.Annotations[exchange.LifecyclesKey]; recorded == nil || *recorded != published {
			recorded = &published
			logFailure("record the lifecycles", d.store.SetLifecycles(exchange.PublishedLifecycles(node.Annotations)))
		}
		d.labelWoken.send()
		info.DefaultRuntime = d.isDefault.Load()
		if err := d.answerNode(node, exchange.Encode(info)); err != nil {
			if retry = time.After(pollPeriod); err.Error() != lastFailure {
				slog.Warn("the Node's annotations are not up to date", "error", err)
			}
			lastFailure = err.Error()
		}
	}
}

// answerNode publishes the release, and carries out the removals.
func (d *daemon) answerNode(node *corev1.Node, info string) (err error) {
	changes := exchange.Annotations{}
	if node.Annotations[exchange.InfoKey] != info {
		changes[exchange.InfoKey] = &info
	}
	for id, namespace := range exchange.Removals(node.Annotations) {
		d.withdraw(id)
		if removeErr := d.store.RemoveRequested(namespace, id); removeErr != nil {
			err = removeErr
		} else {
			changes[exchange.RemovalPrefix+id] = nil
		}
	}
	if d.answerSharing(node, changes); len(changes) > 0 {
		if err := d.cluster.AnnotateNode(d.ctx, changes); err != nil {
			return err
		}
	}
	return err
}

// withdraw comes before the removal, so that a capture which commits after that removes itself.
func (d *daemon) withdraw(requestID string) {
	const longestCapture = 25 * time.Hour
	d.mu.Lock()
	defer d.mu.Unlock()
	for id, at := range d.withdrawn {
		if time.Since(at) > longestCapture {
			delete(d.withdrawn, id)
		}
	}
	d.withdrawn[requestID] = time.Now()
}

func (d *daemon) isWithdrawn(requestID string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	_, withdrawn := d.withdrawn[requestID]
	return withdrawn
}

func (d *daemon) lifecycles() exchange.Lifecycles {
	if !d.cluster.Configured() {
		return nil
	}
	if node := d.cluster.Node(); node != nil {
		return exchange.PublishedLifecycles(node.Annotations)
	}
	lifecycles, err := d.store.Lifecycles()
	logFailure("read the recorded lifecycles", err)
	return lifecycles
}
