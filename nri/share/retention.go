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
	"github.com/rekindle-dev/rekindle/plugin/snapshot/fingerprint"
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
	if registry.Unusable(err) {
		s.warn(outcomeOf(err))
		err = nil
	}
	for _, e := range entries {
		err = errors.Join(err, s.report(session.Delete(ctx, e)))
	}
	return err
}

// Delete deletes a snapshot's copies from the registry. A refusal is reported, and is no error.
func (s *Sharer) Delete(ctx context.Context, own store.Snapshot) error {
	session, err := s.registry.Open()
	if err != nil {
		return err
	}
	return s.report(session.Withdraw(ctx, own))
}

// report counts a deletion, and returns its error if trying again may help.
func (s *Sharer) report(err error) error {
	if err == nil {
		s.Metrics.Deletions.Add(reason.Deleted, 1)
		return nil
	}
	outcome := outcomeOf(err)
	s.Metrics.Deletions.Add(outcome.Reason, 1)
	if registry.Refused(err) {
		s.warn(outcome)
		return nil
	}
	return err
}

// Prune has the fetched copies of deleted PodSnapshots removed. The node that captured one gets an order instead.
func (s *Sharer) Prune() { s.chores.Add(prune) }

func (s *Sharer) prune() error {
	all, err := s.store.All()
	for _, c := range all {
		owner := s.Cluster.Owner(c.Namespace, c.Name)
		if c.Origin == snapshot.Fetched && c.Owned() && owner != nil && *owner != c.Request {
			removeErr := s.store.Remove(c)
			slog.Info("remove the copy of a deleted PodSnapshot", "namespace", c.Namespace, "name", c.Name, "error", removeErr)
			err = errors.Join(err, removeErr)
		}
	}
	return err
}

// sweep comes again at a time of the node's own, so that the first to find a sweep due is alone with it.
func (s *Sharer) sweep(ctx context.Context) {
	if err := s.sweepIfDue(ctx); err != nil && ctx.Err() == nil {
		slog.Warn("the registry was not swept", "error", err)
	}
	s.chores.AddAfter(sweep, sweepPeriod/6+rand.N(sweepPeriod/6))
}

func (s *Sharer) sweepIfDue(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, sweepPeriod)
	defer cancel()
	session, err := s.registry.Open()
	if err != nil {
		return err
	}
	// Where tags are immutable no stamp tells of a sweep, and one would always be due.
	if time.Since(s.rejectedSweep) < sweepPeriod {
		return nil
	}
	last, err := session.LastSweep(ctx)
	if err != nil || !session.Due(last, sweepPeriod) || s.Cluster.Disabled() != nil {
		return err
	}
	listed := time.Now()
	owners, listErr := s.Cluster.ListOwners(ctx)
	states, statesErr := s.Cluster.ListKeptStates(ctx)
	var left []store.Snapshot
	done, err := session.Sweep(ctx, last, func(e *registry.Entry) bool {
		m := e.Manifest
		disowned := listErr == nil && m.Is(snapshot.Named) && owners[cache.NewObjectName(e.Namespace, m.Name)] != m.Request
		disowned = disowned || statesErr == nil && isForsaken(e, states)
		// The margin is for a PodSnapshot that is newer than the list, and for the nodes' clocks.
		obsolete := s.ended(e) || disowned && listed.Sub(m.Created) > sweepPeriod
		if !obsolete {
			kept := store.Described(e.Descriptor)
			kept.Origin = snapshot.Fetched
			kept.Fingerprint, kept.Node = nil, fingerprint.Node{} // a registry may have many thousands
			left = append(left, kept)
		}
		return obsolete
	})
	s.Metrics.Deletions.Add(reason.Deleted, done.Deleted)
	slog.Info("sweep", "deleted", done.Deleted, "resealed", done.Resealed, "key", session.KeyID())
	if registry.Rejected(err) {
		s.rejectedSweep = time.Now()
	}
	s.reportLeft(done.Left)
	if err != nil {
		return err
	}
	return s.Swept(ctx, left)
}

// reportLeft logs all that a sweep has had to leave, and sends events for the first few.
func (s *Sharer) reportLeft(left []error) {
	const events = 10
	for i, err := range left {
		outcome := outcomeOf(err)
		if registry.Refused(err) {
			s.Metrics.Deletions.Add(outcome.Reason, 1)
		}
		if i < events {
			s.warn(outcome)
		} else {
			slog.Warn("registry", "reason", outcome.Reason, "message", outcome.Message)
		}
	}
}
