package kube

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
)

// unshareRetries come to some minutes. After them a sweep finds the snapshots.
const unshareRetries = 8

// removeRequested leaves the order on the Node until the withdrawal is on disk and the snapshots are gone.
func (a *Agent) removeRequested(ctx context.Context, node *corev1.Node, requestID string) error {
	namespace, ordered := exchange.Removals(node.Annotations)[requestID]
	if !ordered {
		return nil
	}
	recordErr := a.cluster.recordWithdrawal(requestID) // the removal goes on: it may be what a full disk needs
	a.daemon.Withdrawn(requestID)
	removeErr := a.store.RemoveRequested(namespace, requestID)
	if err := errors.Join(recordErr, removeErr); err != nil {
		return err
	}
	return a.annotate(ctx, node, exchange.RemovalPrefix+requestID, "")
}

func (a *Agent) unshare(ctx context.Context, node *corev1.Node, j job) error {
	namespace, ordered := exchange.Unshares(node.Annotations)[j.id]
	if ordered && a.daemon.Sharing != nil && a.queue.NumRequeues(j) <= unshareRetries {
		ctx, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		if err := a.daemon.Sharing.Unshare(ctx, namespace, j.id); err != nil {
			return err
		}
	}
	return a.annotate(ctx, node, exchange.UnsharePrefix+j.id, "")
}

// prefetch takes the order off the Node, or else writes the failure into it.
func (a *Agent) prefetch(ctx context.Context, node *corev1.Node, id string) error {
	key := exchange.PrefetchPrefix + id
	order, ordered := exchange.Prefetches(node.Annotations)[id]
	if !ordered || order.Failure != nil {
		return nil
	}
	err := errors.New("the node has no registry; set registry in its config")
	if a.daemon.Sharing != nil {
		err = a.daemon.Sharing.Prefetch(ctx, order.Want)
	}
	node = a.cluster.node()
	if node == nil || node.Annotations[key] == "" {
		return nil // whoever asked has left
	}
	if err == nil {
		return a.annotate(ctx, node, key, "")
	}
	order.Failure = new(reason.Of(err, reason.RegistryUnavailable))
	return a.annotate(ctx, node, key, exchange.Encode(order))
}
