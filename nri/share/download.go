package share

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/registry"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// damagedFor is how long a damaged snapshot is not downloaded again.
const damagedFor = time.Hour

// download is a snapshot on its way. It goes on whether or not anybody waits.
type download struct {
	store.Snapshot
	done chan struct{}
	err  error
}

// wait returns nil once the snapshot is in the store.
func (d *download) wait(ctx context.Context) error {
	select {
	case <-d.done:
		return d.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Incoming lists a namespace's snapshots that are on their way, the newest first.
func (s *Sharer) Incoming(namespace string) (snapshots []store.Snapshot) {
	for _, d := range s.downloadsOf(namespace) {
		if !s.retired(d.SignedBy) {
			snapshots = append(snapshots, d.Snapshot)
		}
	}
	return snapshots
}

func (s *Sharer) downloadsOf(namespace string) []*download {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := slices.SortedFunc(maps.Values(s.downloads), func(a, b *download) int { return b.Created.Compare(a.Created) })
	return slices.DeleteFunc(all, func(d *download) bool { return d.Namespace != namespace })
}

// fetch starts or joins a download. It returns nil for a snapshot that the node has, unless that copy is damaged.
func (s *Sharer) fetch(e *registry.Entry) (*download, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if d := s.downloads[e.ID]; d != nil {
		return d, nil
	}
	local, stored := s.store.Lookup(e.Namespace, e.ID)
	// A snapshot that was fetched by name may since have lost that, and been pushed again as automatic.
	outdated := local.Origin == snapshot.Fetched && !local.Is(snapshot.Automatic) && e.Manifest.Is(snapshot.Automatic)
	if stored && !local.Damaged() && !outdated {
		return nil, nil
	}
	if damage, known := s.damaged.Get(e.ID); known {
		return nil, damage.(error)
	}
	d := &download{Snapshot: store.Described(e.Descriptor), done: make(chan struct{})}
	d.SignedBy = e.KeyID()
	s.downloads[e.ID] = d
	s.work.Go(func() {
		began := time.Now()
		err := s.receive(e)
		s.finish(d, err, time.Since(began))
	})
	return d, nil
}

func (s *Sharer) finish(d *download, err error, took time.Duration) {
	outcome := reason.Fetched.Because("fetched %d MiB in %v", d.Size>>20, took.Round(time.Millisecond))
	if err != nil {
		outcome = outcomeOf(err)
		d.err = explain(err)
	}
	if snapshot.ProblemOf(err) == snapshot.Damaged {
		s.damaged.Set(d.ID, d.err, damagedFor)
	}
	s.Metrics.Fetches.Add(outcome.Reason, 1)
	slog.Info("fetch", "namespace", d.Namespace, "snapshot", d.ID, "reason", outcome.Reason, "message", outcome.Message)
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.downloads, d.ID)
	close(d.done)
	s.Fetched()
	s.Prune() // its PodSnapshot may have gone meanwhile
}

func (s *Sharer) receive(e *registry.Entry) (err error) {
	if err := s.awaitReady(); err != nil {
		return err
	}
	if err := s.slots.Acquire(s.ctx, 1); err != nil {
		return err
	}
	defer s.slots.Release(1)
	reserved := s.reserved.Add(e.Size())
	defer s.reserved.Add(-e.Size())
	if err := s.store.MakeRoomToReceive(store.QuotaOf(s.Config), reserved); err != nil {
		return err
	}
	session, err := s.registry.Open()
	if err != nil {
		return err
	}
	described := e.Descriptor
	described.Manifest.SignedBy = e.KeyID()
	incoming, err := s.store.Receive(described)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, incoming.Discard()) }()
	if err := session.Pull(s.ctx, e, incoming); err != nil {
		return err
	}
	if err := s.checkKey(e); err != nil {
		return err
	}
	if err := s.checkRevocation(e); err != nil {
		return err
	}
	local, _ := s.store.In(e.Namespace) // then the commit fails too
	if slices.ContainsFunc(local, func(other store.Snapshot) bool { return tookName(other.Manifest, e.Manifest) }) {
		return snapshot.Absent.Because("its name was used again during the download")
	}
	if err := s.store.MakeRoom(store.QuotaOf(s.Config), e.Size(), e.Size()); err != nil {
		return err
	}
	_, err = incoming.Accept(snapshot.Fetched)
	return errors.Join(err, s.applyKeys(true)) // a commit takes time too
}

// checkRevocation is for the starts that have waited for the download, and whose plans are older than it.
func (s *Sharer) checkRevocation(e *registry.Entry) error {
	s.Cluster.ConfirmRevocations(s.ctx, e.Namespace)
	if _, confirmed := s.Cluster.Revocations(e.Namespace); !confirmed {
		return reason.PodUnknown.Because("the API server did not tell whether snapshot %s was revoked during its download", e.ID)
	}
	if s.Cluster.Revoked(e.Namespace, e.ID) {
		return snapshot.Absent.Because("snapshot %s was revoked during its download", e.ID)
	}
	return nil
}

// tookName reports whether newer has used the name of older again. An annotation cannot take a PodSnapshot's name.
func tookName(newer, older snapshot.Manifest) bool {
	sameName := older.Is(snapshot.Named) && newer.Name == older.Name && newer.Container == older.Container
	return sameName && newer.Created.After(older.Created) && (newer.Owned() || !older.Owned())
}
