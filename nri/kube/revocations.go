package kube

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	expiring "k8s.io/apimachinery/pkg/util/cache"

	"github.com/rekindle-dev/rekindle/plugin/api/v1alpha1"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// leases hold the latest lists of revocations. A restore goes by those, because a watch can be cut off without knowing it.
type leases struct {
	// lists has a lease for each namespace.
	lists  *expiring.Expiring
	asking singleflight.Group
	// absent is set while the cluster has no revocations for nodes to read. An outage then stops no restore.
	absent atomic.Bool
}

// A lease is a namespace's revoked IDs, and until when they may be relied on.
type lease struct {
	ids    []string
	expiry time.Time
}

func (l *leases) of(namespace string) (found lease, runs bool) {
	stored, runs := l.lists.Get(namespace)
	found, _ = stored.(lease)
	return found, runs
}

func (l *leases) grant(namespace string, granted lease) {
	l.lists.Set(namespace, granted, time.Until(granted.expiry))
}

// Revocations returns the IDs of a namespace's revoked snapshots.
// It reports false if the API server has not confirmed them lately.
func (c *Cluster) Revocations(namespace string) (ids []string, confirmed bool) {
	found, runs := c.leases.of(namespace)
	return found.ids, runs || !c.Configured()
}

// ConfirmRevocations asks the API server, unless a lease runs on for a while. It returns with the answer, or when ctx ends.
func (c *Cluster) ConfirmRevocations(ctx context.Context, namespace string) {
	client := c.api.Load().metadata
	if present, _ := c.leases.of(namespace); client == nil || time.Until(present.expiry) > v1alpha1.RevocationLease/4 {
		return
	}
	answered := c.leases.asking.DoChan(namespace, func() (any, error) {
		expiry := time.Now().Add(v1alpha1.RevocationLease)
		ctx, cancel := context.WithDeadline(context.WithoutCancel(ctx), expiry)
		defer cancel()
		list, err := client.Resource(revocations).Namespace(namespace).List(ctx, metav1.ListOptions{})
		// A right that the node has had may be missing only for a moment.
		if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) && !c.api.Load().revocations.synced() {
			c.leases.absent.Store(true)
		}
		if err == nil {
			c.leases.absent.Store(false)
			c.leases.grant(namespace, lease{namesOf(list), expiry})
		}
		return nil, nil
	})
	select {
	case <-answered:
	case <-ctx.Done():
	}
	if c.leases.absent.Load() {
		c.leases.grant(namespace, lease{expiry: time.Now().Add(v1alpha1.RevocationLease)})
	}
}

// isWithheld reports whether the cluster lacks one of Rekindle's resources, or does not give it to nodes.
func isWithheld(err error) bool { return apierrors.IsNotFound(err) || apierrors.IsForbidden(err) }

func namesOf(list *metav1.PartialObjectMetadataList) (names []string) {
	for _, item := range list.Items {
		names = append(names, item.Name)
	}
	return names
}

// Revoked reports whether the node has heard of a snapshot's revocation.
func (c *Cluster) Revoked(namespace, id string) bool {
	leased, _ := c.Revocations(namespace)
	return slices.Contains(leased, id) || c.api.Load().revocations.get(namespace+"/"+id) != nil
}

// removeRevoked returns the snapshots that stay.
func (a *Agent) removeRevoked(ctx context.Context, all []store.Snapshot) (left []store.Snapshot, err error) {
	for _, s := range all {
		if !a.cluster.Revoked(s.Namespace, s.ID) {
			left = append(left, s)
			continue
		}
		if removeErr := a.store.Remove(s); removeErr != nil {
			left = append(left, s)
			err = errors.Join(err, removeErr)
			continue
		}
		slog.Info("removed a revoked snapshot", "namespace", s.Namespace, "snapshot", s.ID)
		if a.daemon.Sharing != nil && s.Unreadable == nil {
			a.deleteShared(ctx, s)
		}
	}
	return left, err
}

func (a *Agent) deleteShared(ctx context.Context, s store.Snapshot) {
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	if err := a.daemon.Sharing.Delete(ctx, s); err != nil {
		slog.Warn("a revoked snapshot stays in the registry until the next sweep", "snapshot", s.ID, "error", err)
	}
}
