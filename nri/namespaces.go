package nri

import (
	"context"
	"errors"
	"log/slog"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// keepNamespaces removes the snapshots of namespaces that have been deleted, or made again.
func (d *daemon) keepNamespaces() {
	const pause, retryPeriod = time.Second, 30 * time.Second
	woken := newWakeUp()
	d.work.Go(func() { d.cluster.WatchNamespaces(d.ctx, woken.send) })
	var retry <-chan time.Time
	for {
		select {
		case <-woken:
		case <-retry:
		case <-d.ctx.Done():
			return
		}
		retry = nil
		if err := d.removeOrphans(); err != nil {
			slog.Warn("snapshots of a deleted namespace may stay for now", "error", err)
			retry = time.After(retryPeriod)
		}
		// A cluster whose namespaces come and go must not keep the node reading its store.
		select {
		case <-time.After(pause):
		case <-d.ctx.Done():
		}
	}
}

func (d *daemon) removeOrphans() error {
	if !d.cluster.KnowsNamespaces() {
		return nil
	}
	snapshots, err := d.store.All()
	for _, s := range snapshots {
		if isOrphan(s, d.cluster.Namespace(s.Namespace)) {
			err = errors.Join(err, d.removeOrphan(s))
		}
	}
	return err
}

// removeOrphan asks the API server first, because the watch may be behind.
func (d *daemon) removeOrphan(s store.Snapshot) error {
	ctx, cancel := context.WithTimeout(d.ctx, time.Minute)
	defer cancel()
	namespace, err := d.cluster.GetNamespace(ctx, s.Namespace)
	if err != nil || !isOrphan(s, namespace) {
		return err
	}
	if err := d.store.Remove(s); err != nil {
		return err
	}
	slog.Info("removed a snapshot of a deleted namespace", "namespace", s.Namespace, "snapshot", s.ID)
	if d.sharer != nil && s.Origin == "" {
		logFailure("delete a deleted namespace's snapshot from the registry", d.sharer.Withdraw(ctx, s))
	}
	return nil
}

// isOrphan reports whether the namespace that a snapshot was made in is gone. present is the one that
// has its name now, or nil. A static pod's namespace need never have existed.
func isOrphan(s store.Snapshot, present *metav1.PartialObjectMetadata) bool {
	if s.Unreadable != nil || s.Origin == snapshot.Imported {
		return false
	}
	if present == nil {
		return s.Evidence != nil && s.Evidence.NamespaceUID != ""
	}
	return s.Source().Outlived(string(present.UID), present.CreationTimestamp.Time)
}
