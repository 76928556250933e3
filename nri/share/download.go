package share

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"time"

	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/registry"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// spoiltFor is how long a damaged snapshot is not downloaded again.
const spoiltFor = time.Hour

// Download is a snapshot on its way. It goes on whether or not anybody waits.
type Download struct {
	store.Snapshot
	done chan struct{}
	err  error
}

// Wait returns nil once the snapshot is in the store. The download's own error is a [reason.Outcome].
func (d *Download) Wait(ctx context.Context) error {
	select {
	case <-d.done:
		return d.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// fetch returns nil for a snapshot that the node has. One that has been damaged here is fetched again.
func (s *Sharer) fetch(e *registry.Entry) (*Download, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if d := s.downloads[e.ID]; d != nil {
		return d, nil
	}
	if local, ok := s.store.Lookup(e.Namespace, e.ID); ok && !local.Damaged() {
		return nil, nil
	}
	maps.DeleteFunc(s.spoilt, func(_ string, found spoilage) bool { return time.Since(found.at) > spoiltFor })
	if found, ok := s.spoilt[e.ID]; ok {
		return nil, found.Outcome
	}
	d := &Download{Snapshot: store.Described(e.Descriptor), done: make(chan struct{})}
	s.downloads[e.ID] = d
	s.work.Go(func() {
		began := time.Now()
		s.finish(d, s.download(e), time.Since(began))
	})
	return d, nil
}

func (s *Sharer) finish(d *Download, err error, took time.Duration) {
	outcome := reason.Fetched.Because("fetched %d MiB in %v", d.Size>>20, took.Round(time.Millisecond))
	if err != nil {
		outcome = explain(err)
		d.err = outcome
	}
	s.Metrics.Fetched(outcome.Reason)
	slog.Info("fetch", "namespace", d.Namespace, "snapshot", d.ID, "reason", outcome.Reason, "message", outcome.Message)
	s.mu.Lock()
	defer s.mu.Unlock()
	if snapshot.ProblemOf(err) == snapshot.Damaged {
		s.spoilt[d.ID] = spoilage{outcome, time.Now()}
	}
	delete(s.downloads, d.ID)
	close(d.done)
	wake(s.toPrune) // its PodSnapshot may have gone meanwhile
}

func (s *Sharer) download(e *registry.Entry) (err error) {
	s.await(s.Ready, nil)
	select {
	case s.turns <- struct{}{}:
		defer func() { <-s.turns }()
	case <-s.ctx.Done():
		return s.ctx.Err()
	}
	defer s.reserve(-e.Size())
	if err := s.store.MakeRoomToReceive(store.QuotaOf(s.Config), s.reserve(e.Size())); err != nil {
		return err
	}
	session, err := s.registry.Open()
	if err != nil {
		return err
	}
	arrival, err := s.store.Receive(e.Descriptor)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, arrival.Discard()) }()
	if err := session.Pull(s.ctx, e, arrival); err != nil {
		return err
	}
	if s.overtaken(e) {
		return snapshot.Absent.Because("its name was used again during the download")
	}
	if err := s.store.MakeRoom(store.QuotaOf(s.Config), e.Size(), e.Size()); err != nil {
		return err
	}
	_, err = arrival.Accept(snapshot.Fetched)
	return err
}

// reserve returns the size of all the downloads that have their turn.
func (s *Sharer) reserve(bytes int64) int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reserved += bytes
	return s.reserved
}

// overtaken keeps a download from replacing a newer snapshot of its name.
func (s *Sharer) overtaken(e *registry.Entry) bool {
	local, _ := s.store.In(e.Namespace) // then the commit fails too
	for _, other := range local {
		if m := e.Manifest; m.Is(snapshot.Named) && other.Name == m.Name && other.Container == m.Container && other.Created.After(m.Created) && (other.Owned() || !m.Owned()) {
			return true
		}
	}
	return false
}
