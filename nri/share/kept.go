package share

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/rekindle-dev/rekindle/plugin/api/v1alpha1"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/registry"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// PushKept makes one try, ahead of the queue. It goes on while Rekindle is turned off, since there is no other copy.
func (s *Sharer) PushKept(ctx context.Context, own store.Snapshot, replaces string) error {
	if err := s.awaitReady(); err != nil {
		return err
	}
	session, err := s.registry.Open()
	if err != nil {
		return err
	}
	scratch, err := s.store.NewDraft()
	if err != nil {
		return err
	}
	defer func() { _ = scratch.Discard() }() // or the next daemon does
	began := time.Now()
	err = session.PushKept(ctx, own, replaces, string(scratch.Dir))
	result := snapshot.Pushed.Because("snapshot %s was pushed in %v", own.ID, time.Since(began).Round(time.Millisecond))
	result.Key = session.KeyID()
	if err != nil {
		result = snapshot.PushFailed.Because("snapshot %s is not in the registry yet, and is tried again: %.600v", own.ID, err)
		result.Key = own.Sharing(s.Config.Registry).Key
	}
	s.Metrics.Pushes.Add(result.Outcome().Reason, 1)
	slog.Info("push", "namespace", own.Namespace, "containerID", own.ContainerID, "snapshot", own.ID,
		"reason", result.Outcome().Reason, "message", result.Message)
	s.record(own, result)
	return err
}

// pushKeptAgain replaces a copy whose key has been retired, unless a sweep has resealed that.
func (s *Sharer) pushKeptAgain(ctx context.Context, own store.Snapshot) error {
	if key := own.Sharing(s.Config.Registry).Key; key == "" || !s.retired(key) {
		return nil
	}
	return s.PushKept(ctx, own, "")
}

// FetchKept returns nil once the store has the snapshot. The download goes on after ctx has ended.
func (s *Sharer) FetchKept(ctx context.Context, namespace string, c v1alpha1.KeptContainer) error {
	session, err := s.registry.Open()
	if err != nil {
		return explain(err)
	}
	entry, err := session.FindKept(ctx, namespace, c.SnapshotID, c.Name)
	if err != nil {
		return explain(err)
	}
	if entry == nil {
		return snapshot.Absent.Because("this node's registry does not have snapshot %s", c.SnapshotID)
	}
	d, err := s.fetch(entry)
	if d == nil {
		return err
	}
	return d.wait(ctx)
}

// isForsaken reports whether no KeptState needs a kept snapshot of the registry any more.
func isForsaken(e *registry.Entry, states []v1alpha1.KeptState) bool {
	return e.Manifest.Is(snapshot.Kept) && !slices.ContainsFunc(states, func(state v1alpha1.KeptState) bool {
		return state.Namespace == e.Namespace && slices.ContainsFunc(state.Containers, func(c v1alpha1.KeptContainer) bool {
			return c.SnapshotID == e.ID || c.Replaces == e.ID
		})
	})
}
