package share

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"time"

	"k8s.io/client-go/tools/cache"

	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/registry"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// sweepPeriod is how often some node of the cluster sweeps the registry.
const sweepPeriod = time.Hour

// Unshare deletes a PodSnapshot's snapshots from the registry. A refusal is reported, and is no error.
func (s *Sharer) Unshare(ctx context.Context, namespace, uid string) error {
	session, err := s.registry.Open()
	if err != nil {
		return err
	}
	entries, err := session.Find(ctx, registry.ByOwner(namespace, uid), nil, s.Machine)
	if outcome, unusable := errors.AsType[reason.Outcome](err); unusable {
		s.warn(outcome)
		err = nil
	}
	for _, e := range entries {
		err = errors.Join(err, s.report(session.Delete(ctx, e)))
	}
	return err
}

// Delete deletes a snapshot's copies from the registry. A refusal is reported, and is no error.
func (s *Sharer) Delete(ctx context.Context, snapshot store.Snapshot) error {
	session, err := s.registry.Open()
	if err != nil {
		return err
	}
	return s.report(session.Withdraw(ctx, snapshot))
}

// report counts a deletion, and returns its error if trying again may help.
func (s *Sharer) report(err error) error {
	if err == nil {
		s.Metrics.Deleted(reason.Deleted, 1)
		return nil
	}
	outcome := explain(err)
	if s.Metrics.Deleted(outcome.Reason, 1); outcome.Reason == reason.DeletionRefused {
		s.warn(outcome)
		return nil
	}
	return err
}

// disowned reports whether a snapshot's PodSnapshot is known to be gone.
func (s *Sharer) disowned(snapshot store.Snapshot) bool {
	owner := s.Cluster.Owner(snapshot.Namespace, snapshot.Name)
	return snapshot.Owned() && owner != nil && *owner != snapshot.Request
}

// Prune has the fetched copies of deleted PodSnapshots removed.
func (s *Sharer) Prune() { wake(s.toPrune) }

// keepPruning removes the fetched copies of deleted PodSnapshots. The node that captured one gets an order instead.
func (s *Sharer) keepPruning() {
	for s.await(s.toPrune, nil) {
		all, _ := s.store.All() // what cannot be listed cannot be restored
		for _, snap := range all {
			if snap.Origin == snapshot.Fetched && s.disowned(snap) {
				slog.Info("remove the copy of a deleted PodSnapshot", "namespace", snap.Namespace, "name", snap.Name, "error", s.store.Remove(snap))
			}
		}
	}
}

// keepSweeping looks at its start, and then at times of its own, so that the first to find a sweep due is alone with it.
func (s *Sharer) keepSweeping() {
	for pause := rand.N(2 * time.Second); s.await(nil, time.After(pause)); pause = sweepPeriod/6 + rand.N(sweepPeriod/6) {
		if err := s.sweepIfDue(); err != nil && s.ctx.Err() == nil {
			slog.Warn("the registry was not swept", "error", err)
		}
	}
}

func (s *Sharer) sweepIfDue() error {
	ctx, cancel := context.WithTimeout(s.ctx, sweepPeriod)
	defer cancel()
	session, err := s.registry.Open()
	if err != nil {
		return err
	}
	last, err := session.LastSweep(ctx)
	if err != nil || !session.Due(last, sweepPeriod) || s.Cluster.Disabled() != nil {
		return err
	}
	listed := time.Now()
	owners, unknown := s.Cluster.ListOwners(ctx)
	done, err := session.Sweep(ctx, last, func(e *registry.Entry) bool {
		// The margin is for a PodSnapshot that is newer than the list, and for the nodes' clocks.
		m := e.Manifest
		return s.expired(m) || m.Is(snapshot.Named) && unknown == nil && owners[cache.NewObjectName(e.Namespace, m.Name)] != m.Request && listed.Sub(m.Created) > sweepPeriod
	})
	s.Metrics.Deleted(reason.Deleted, done.Deleted)
	slog.Info("sweep", "deleted", done.Deleted, "resealed", done.Resealed, "key", session.KeyID())
	if done.Refusal != nil {
		_ = s.report(done.Refusal) // a refusal is no error
	}
	return err
}
