package share

import (
	"log/slog"
	"slices"
	"time"

	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/registry"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

const firstRetry, longestRetry = 2 * time.Second, 10 * time.Minute

// Captured has the node's new snapshots pushed.
func (s *Sharer) Captured() { wake(s.toPush) }

type retry struct {
	at    time.Time
	pause time.Duration
}

// keepPushing goes by the store, so that it also pushes what an earlier daemon did not.
func (s *Sharer) keepPushing() {
	retries := map[string]retry{}
	for ok := s.await(s.Ready, nil); ok; {
		all, _ := s.store.All() // what can be listed is pushed
		waiting, next := map[string]retry{}, time.Now().Add(longestRetry)
		for _, snap := range all {
			state := snap.Sharing(s.Config.Registry).State
			if due := state == snapshot.Pushing || state == snapshot.PushFailed; (due || state == snapshot.Pushed) && s.expired(snap.Manifest) {
				s.record(snap, snapshot.NotShared.Because("snapshot %s is older than maxAge or registry_expiry_hours; the next node that starts cold pushes another", snap.ID))
				continue
			} else if !due {
				continue
			}
			r := retries[snap.ID]
			if !r.at.After(time.Now()) {
				if s.pushAndRecord(snap) {
					continue
				}
				r.pause = min(max(2*r.pause, firstRetry), longestRetry)
				r.at = time.Now().Add(r.pause)
			}
			if waiting[snap.ID] = r; r.at.Before(next) {
				next = r.at
			}
		}
		retries = waiting
		ok = s.await(s.toPush, time.After(time.Until(next)))
	}
}

func (s *Sharer) pushAndRecord(snap store.Snapshot) (pushed bool) {
	began := time.Now()
	entry, err := s.push(snap)
	var outcome snapshot.Sharing
	switch {
	case s.ctx.Err() != nil:
		return false
	case err != nil:
		outcome = snapshot.PushFailed.Because("snapshot %s is not in the registry yet, and is tried again: %.600s", snap.ID, err.Error())
	case entry.ID != snap.ID:
		outcome = snapshot.Pushed.Because("the registry has snapshot %s of pod %s, which serves in place of %s", entry.ID, entry.Manifest.Pod, snap.ID)
	default:
		outcome = snapshot.Pushed.Because("snapshot %s was pushed in %v", snap.ID, time.Since(began).Round(time.Millisecond))
	}
	s.Metrics.Pushed(outcome.Outcome().Reason)
	slog.Info("push", "namespace", snap.Namespace, "containerID", snap.ContainerID, "snapshot", snap.ID, "reason", outcome.Outcome().Reason, "message", outcome.Message)
	s.record(snap, outcome)
	return err == nil
}

func (s *Sharer) record(snap store.Snapshot, outcome snapshot.Sharing) {
	// A message that differs only in an address or an ID is no news.
	if snap.Sharing(s.Config.Registry).State != outcome.State {
		if err := snap.RecordPush(s.Config.Registry, outcome); err != nil {
			slog.Warn("a push is not on record", "error", err)
		}
		s.notePushes()
		s.Pushed()
	}
}

func (s *Sharer) push(snap store.Snapshot) (*registry.Entry, error) {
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
	entry, err := session.Push(s.ctx, snap, string(scratch.Dir), func(present *registry.Entry) bool { return s.serves(present, snap) })
	// The order to delete it may have come before there was anything to delete.
	if err == nil && snap.Owned() && s.Cluster.Withdrawn(snap.Request) {
		_ = s.report(session.Delete(s.ctx, entry)) // a sweep makes up for a failure
	}
	return entry, err
}

// serves reports whether the registry's snapshot should stay in place of the node's.
func (s *Sharer) serves(present *registry.Entry, own store.Snapshot) bool {
	if own.Is(snapshot.Named) {
		return present.Manifest.Created.After(own.Created)
	}
	// One that does not fit what the node's source found is out of date, unless the node's is.
	newer := present.Manifest.Picked() && present.Manifest.Created.After(own.Created)
	if !newer && !store.Covers(present.Manifest, own.Manifest) {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	_, spoilt := s.spoilt[present.ID]
	return !spoilt && present.ID != own.Supersedes && !s.expired(present.Manifest)
}

// Pushes returns the state of the newest pushes for PodSnapshots.
func (s *Sharer) Pushes() exchange.Pushes { return *s.pushes.Load() }

func (s *Sharer) notePushes() {
	// Each is some bytes on the Node. The controller needs only those that it has not seen.
	const published, publishedFailures = 100, 20
	all, _ := s.store.All() // what can be listed is published
	slices.SortFunc(all, func(a, b store.Snapshot) int { return b.Created.Compare(a.Created) })
	pushes, failures := exchange.Pushes{}, 0
	for _, own := range all {
		switch state := own.Sharing(s.Config.Registry); {
		case !own.Owned() || len(pushes) == published:
		case state.State == snapshot.Pushed:
			pushes[own.ID] = ""
		case (state.State == snapshot.PushFailed || state.State == snapshot.NotShared) && failures < publishedFailures:
			pushes[own.ID], failures = state.Message, failures+1
		}
	}
	s.pushes.Store(&pushes)
}
