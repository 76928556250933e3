package kube

import (
	"context"
	"errors"
	"time"

	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
)

// unshareRetries come to some minutes. After them a sweep finds the snapshots.
const unshareRetries = 8

// removeRequested leaves the order on the Node until the withdrawal is on disk and the snapshots are gone.
func (a *Agent) removeRequested(ctx context.Context, j job) error {
	namespace, ordered := exchange.Removals(a.annotations())[j.id]
	if !ordered {
		return nil
	}
	recordErr := a.cluster.recordWithdrawal(j.id) // the removal goes on: it may be what a full disk needs
	a.daemon.Withdrawn(j.id)
	removeErr := a.store.RemoveRequested(namespace, j.id)
	if err := errors.Join(recordErr, removeErr); err != nil {
		return err
	}
	return a.removeAnnotation(ctx, exchange.RemovalPrefix+j.id)
}

func (a *Agent) unshare(ctx context.Context, j job) error {
	namespace, ordered := exchange.Unshares(a.annotations())[j.id]
	if ordered && a.daemon.Sharing != nil && a.queue.NumRequeues(j) <= unshareRetries {
		ctx, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		if err := a.daemon.Sharing.Unshare(ctx, namespace, j.id); err != nil {
			return err
		}
	}
	return a.removeAnnotation(ctx, exchange.UnsharePrefix+j.id)
}

// prefetch takes the order off the Node, or else writes the failure into it.
func (a *Agent) prefetch(ctx context.Context, j job) error {
	order, ordered := exchange.Prefetches(a.annotations())[j.id]
	if !ordered || order.Failure != nil {
		return nil
	}
	err := errors.New("the node has no registry; set registry in its config")
	if a.daemon.Sharing != nil {
		err = a.daemon.Sharing.Prefetch(ctx, order.Want)
	}
	key := exchange.PrefetchPrefix + j.id
	if abandoned := a.annotations()[key] == ""; err == nil || abandoned {
		return a.removeAnnotation(ctx, key)
	}
	order.Failure = new(reason.Of(err, reason.RegistryUnavailable))
	return a.annotate(ctx, key, exchange.Encode(order))
}
