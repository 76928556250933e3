package kube

import (
	"context"
	"errors"
	"log/slog"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/match"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// removeOrphans removes the snapshots of namespaces that have been deleted, or made again.
func (a *Agent) removeOrphans(ctx context.Context, _ job) error {
	if !a.cluster.api.Load().namespaces.synced() {
		return nil
	}
	snapshots, err := a.store.All()
	for _, s := range snapshots {
		if isOrphan(s, a.cluster.Namespace(s.Namespace)) {
			err = errors.Join(err, a.removeOrphan(ctx, s))
		}
	}
	return err
}

// removeOrphan asks the API server first, because the watch may be behind.
func (a *Agent) removeOrphan(ctx context.Context, s store.Snapshot) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	namespace, err := a.cluster.api.Load().metadata.Resource(namespaces).Get(ctx, s.Namespace, metav1.GetOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	if !isOrphan(s, namespace) {
		return nil
	}
	if err := a.store.Remove(s); err != nil {
		return err
	}
	slog.Info("removed a snapshot of a deleted namespace", "namespace", s.Namespace, "snapshot", s.ID)
	if a.daemon.Sharing == nil || s.Origin != snapshot.Captured {
		return nil
	}
	return a.daemon.Sharing.Delete(ctx, s)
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
	return match.Outlived(s.Manifest, string(present.UID), present.CreationTimestamp.Time)
}
