package share

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"k8s.io/client-go/tools/cache"

	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/registry"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// Captured has the node's new snapshots pushed.
func (s *Sharer) Captured() { s.chores.Add(queuePushes) }

// queuePushes goes by the store, so that it also finds what an earlier daemon did not push, and what has expired since.
func (s *Sharer) queuePushes() {
	all, _ := s.store.All() // what can be listed is pushed
	for _, own := range all {
		if job := cache.NewObjectName(own.Namespace, own.ID); !s.pushes.Failing(job) {
			s.pushes.Add(job)
		}
	}
	s.chores.AddAfter(queuePushes, longestRetry)
}

// forgetRefusals gives each refused push one more try in a new daemon, for an operator who has mended the registry.
func (s *Sharer) forgetRefusals() {
	all, _ := s.store.All() // what can be listed is pushed
	for _, own := range all {
		if own.Sharing(s.Config.Registry).State == snapshot.PushRefused {
			s.record(own, snapshot.Pushing.Because("snapshot %s is being pushed to the registry again", own.ID))
		}
	}
	s.chores.Add(queuePushes)
}

func (s *Sharer) pushIfDue(ctx context.Context, job cache.ObjectName) error {
	if err := s.awaitReady(); err != nil {
		return err
	}
	own, exists := s.store.Lookup(job.Namespace, job.Name)
	if !exists {
		return nil
	}
	if own.Is(snapshot.Kept) {
		return s.pushKeptAgain(ctx, own)
	}
	sharing := own.Sharing(s.Config.Registry)
	state := sharing.State
	due := state == snapshot.Pushing || state == snapshot.PushFailed
	if (due || state == snapshot.Pushed) && s.expired(own.Manifest) {
		s.record(own, snapshot.NotShared.Because("snapshot %s is older than maxAge or registry_expiry_hours; "+
			"the next node that starts cold pushes another", own.ID))
		return nil
	}
	// Unless a sweep has resealed it, the registry's copy is of no use any more.
	inDoubt := state == snapshot.Pushed && s.retired(sharing.Key)
	if inDoubt && own.Is(snapshot.Named) && !own.Owned() {
		return s.confirmNamed(ctx, own)
	}
	if inDoubt && (own.Retired() || own.Health.Quarantine != nil) {
		// As one that was never pushed, it is NotShared for as long as it is held back.
		s.record(own, snapshot.Pushing.Because("snapshot %s is being pushed to the registry again", own.ID))
		return nil
	}
	if !due && !inDoubt {
		return s.confirmPushed(ctx, own)
	}
	began := time.Now()
	entry, err := s.push(ctx, own)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	result := pushResult(own, entry, err, time.Since(began))
	s.Metrics.Pushes.Add(result.Outcome().Reason, 1)
	slog.Info("push", "namespace", own.Namespace, "containerID", own.ContainerID, "snapshot", own.ID,
		"reason", result.Outcome().Reason, "message", result.Message)
	s.record(own, result)
	s.confirmed.Set(own.ID, true, longestRetry/2)
	if result.State == snapshot.PushRefused {
		return nil
	}
	return err
}

// confirmPushed finds out that the registry's copy was deleted, and then leaves it so.
// The controller does that for a PodSnapshot.
func (s *Sharer) confirmPushed(ctx context.Context, own store.Snapshot) error {
	_, lately := s.confirmed.Get(own.ID)
	if lately || own.Owned() || own.Sharing(s.Config.Registry).State != snapshot.Pushed || s.Cluster.Disabled() != nil {
		return nil
	}
	s.confirmed.Set(own.ID, true, longestRetry/2)
	session, err := s.registry.Open()
	if err != nil {
		return err
	}
	present, err := session.HasPlaceOf(ctx, own)
	if err == nil && !present {
		s.record(own, snapshot.NotShared.Because("snapshot %s has been deleted from the registry, and this node still restores it; "+
			"`kubectl rekindle revoke` ends it on every node", own.ID))
	}
	return err
}

func pushResult(own store.Snapshot, entry *registry.Entry, err error, took time.Duration) (result snapshot.Sharing) {
	switch {
	case registry.Rejected(err):
		return snapshot.PushRefused.Because("snapshot %s is not in the registry, and is not tried again until rekindled restarts: %v",
			own.ID, err)
	case snapshot.ProblemOf(err) == snapshot.Damaged: // which includes one that is too large to travel
		return snapshot.PushRefused.Because("snapshot %s cannot be pushed: %.600v", own.ID, err)
	case err != nil:
		return snapshot.PushFailed.Because("snapshot %s is not in the registry yet, and is tried again: %.600v", own.ID, err)
	case entry.ID != own.ID:
		result = snapshot.Pushed.Because("the registry has snapshot %s of pod %s, which serves in place of %s",
			entry.ID, entry.Manifest.Pod, own.ID)
	default:
		result = snapshot.Pushed.Because("snapshot %s was pushed in %v", own.ID, took.Round(time.Millisecond))
	}
	result.Key = entry.KeyID()
	return result
}

// confirmNamed looks at an annotation's name after a retirement. It pushes nothing, because what the retired key
// has sealed may be a newer snapshot of that name.
func (s *Sharer) confirmNamed(ctx context.Context, own store.Snapshot) error {
	session, err := s.registry.Open()
	if err != nil {
		return err
	}
	entries, err := session.Find(ctx, registry.ByName(own.Namespace, own.Name), []string{own.Container}, s.Machine)
	if registry.Unusable(err) {
		s.record(own, snapshot.NotShared.Because("other nodes cannot restore %q, because no sweep resealed it "+
			"before its key was retired; capture it again", own.Name))
		return nil
	}
	if err != nil {
		return err
	}
	confirmed := own.Sharing(s.Config.Registry)
	confirmed.Key = session.KeyID()
	if len(entries) > 0 {
		confirmed.Key = entries[0].KeyID()
	}
	s.record(own, confirmed)
	return nil
}

func (s *Sharer) record(own store.Snapshot, outcome snapshot.Sharing) {
	// A message that differs only in an address or an ID is no news.
	if before := own.Sharing(s.Config.Registry); before.State != outcome.State || before.Key != outcome.Key {
		if err := own.RecordPush(s.Config.Registry, outcome); err != nil {
			slog.Warn("a push is not on record", "error", err)
		}
		s.Pushed()
	}
}

func (s *Sharer) push(ctx context.Context, own store.Snapshot) (*registry.Entry, error) {
	if off := s.Cluster.Disabled(); off != nil {
		return nil, *off
	}
	session, err := s.registry.Open()
	if err != nil {
		return nil, err
	}
	scratch, err := s.store.NewDraft()
	if err != nil {
		return nil, err
	}
	defer func() { _ = scratch.Discard() }() // or the next daemon does
	keep := func(present *registry.Entry) bool { return s.serves(present, own) }
	entry, err := session.Push(ctx, own, string(scratch.Dir), keep)
	// The order to delete it may have come before there was anything to delete.
	if err == nil && (own.Owned() && s.Cluster.Withdrawn(own.Request) || s.Cluster.Revoked(entry.Namespace, entry.ID)) {
		_ = s.report(session.Delete(ctx, entry)) // a sweep makes up for a failure
	}
	return entry, err
}

// serves reports whether the registry's snapshot should stay in place of the node's.
func (s *Sharer) serves(present *registry.Entry, own store.Snapshot) bool {
	if own.Is(snapshot.Named) {
		return present.Manifest.Created.After(own.Created) && !s.ended(present)
	}
	// One that does not fit what the node's source found is out of date, unless the node's is.
	newer := present.Manifest.Picked() && present.Manifest.Created.After(own.Created)
	if !newer && !store.Covers(present.Manifest, own.Manifest) {
		return false
	}
	_, damaged := s.damaged.Get(present.ID)
	return !damaged && present.ID != own.Supersedes && !s.ended(present)
}

// Pushes returns how the newest pushes for PodSnapshots have ended.
func (s *Sharer) Pushes() exchange.Pushes {
	// Each is some bytes on the Node. The controller needs only those that it has not seen.
	const published, publishedFailures = 100, 20
	all, _ := s.store.All() // what can be listed is published
	slices.SortFunc(all, func(a, b store.Snapshot) int { return b.Created.Compare(a.Created) })
	pushes := exchange.Pushes{}
	failures := 0
	for _, own := range all {
		if !own.Owned() || len(pushes) == published {
			continue
		}
		sharing := own.Sharing(s.Config.Registry)
		failed := slices.Contains([]snapshot.ShareState{snapshot.PushFailed, snapshot.PushRefused, snapshot.NotShared}, sharing.State)
		if sharing.State == snapshot.Pushed {
			pushes[own.ID] = ""
		} else if failed && failures < publishedFailures {
			pushes[own.ID] = sharing.Message
			failures++
		}
	}
	return pushes
}
