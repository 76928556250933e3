package share

import (
	"log/slog"
	"slices"
	"time"

	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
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
		for _, snapshot := range all {
			state := snapshot.Sharing(s.Config.Registry).Reason
			if due := state == reason.Pushing || state == reason.PushFailed; (due || state == reason.Pushed) && s.expired(snapshot.Manifest) {
				s.record(snapshot, reason.NotShared.Because("snapshot %s is older than maxAge or registry_expiry_hours; the next node that starts cold pushes another", snapshot.ID))
				continue
			} else if !due {
				continue
			}
			r := retries[snapshot.ID]
			if !r.at.After(time.Now()) {
				if s.pushAndRecord(snapshot) {
					continue
				}
				r.pause = min(max(2*r.pause, firstRetry), longestRetry)
				r.at = time.Now().Add(r.pause)
			}
			if waiting[snapshot.ID] = r; r.at.Before(next) {
				next = r.at
			}
		}
		retries = waiting
		ok = s.await(s.toPush, time.After(time.Until(next)))
	}
}

func (s *Sharer) pushAndRecord(snapshot store.Snapshot) (pushed bool) {
	began := time.Now()
	entry, err := s.push(snapshot)
	var outcome reason.Outcome
	switch {
	case s.ctx.Err() != nil:
		return false
	case err != nil:
		outcome = reason.PushFailed.Because("snapshot %s is not in the registry yet, and is tried again: %.600s", snapshot.ID, err.Error())
	case entry.ID != snapshot.ID:
		outcome = reason.Pushed.Because("the registry has snapshot %s of pod %s, which serves in place of %s", entry.ID, entry.Manifest.Pod, snapshot.ID)
	default:
		outcome = reason.Pushed.Because("snapshot %s was pushed in %v", snapshot.ID, time.Since(began).Round(time.Millisecond))
	}
	s.Metrics.Pushed(outcome.Reason)
	slog.Info("push", "namespace", snapshot.Namespace, "containerID", snapshot.ContainerID, "snapshot", snapshot.ID, "reason", outcome.Reason, "message", outcome.Message)
	s.record(snapshot, outcome)
	return err == nil
}

func (s *Sharer) record(snapshot store.Snapshot, outcome reason.Outcome) {
	// A message that differs only in an address or an ID is no news.
	if snapshot.Sharing(s.Config.Registry).Reason != outcome.Reason {
		if err := snapshot.RecordPush(s.Config.Registry, outcome); err != nil {
			slog.Warn("a push is not on record", "error", err)
		}
		s.notePushes()
		s.Pushed()
	}
}

func (s *Sharer) push(snapshot store.Snapshot) (*registry.Entry, error) {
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
	entry, err := session.Push(s.ctx, snapshot, string(scratch.Dir), func(present *registry.Entry) bool { return s.serves(present, snapshot) })
	// The order to delete it may have come before there was anything to delete.
	if err == nil && snapshot.Request != "" && s.Cluster.Withdrawn(snapshot.Request) {
		_ = s.report(session.Delete(s.ctx, entry)) // a sweep makes up for a failure
	}
	return entry, err
}

// serves reports whether the registry's snapshot should stay in place of the node's.
func (s *Sharer) serves(present *registry.Entry, own store.Snapshot) bool {
	if own.Name != "" {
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
		case own.Request == "" || len(pushes) == published:
		case state.Reason == reason.Pushed:
			pushes[own.ID] = ""
		case (state.Reason == reason.PushFailed || state.Reason == reason.NotShared) && failures < publishedFailures:
			pushes[own.ID], failures = state.Message, failures+1
		}
	}
	s.pushes.Store(&pushes)
}
