package store

import (
	"errors"
	"os"
	"path/filepath"
	"sync"

	"github.com/rekindle-dev/rekindle/internal/disk"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
)

// offers is laid out like a store, and holds hard links to the draft that is on offer.
func (s Store) offers() Store { return Store(s.path("staging", "offer")) }

// Offer lets containers restore a complete dump while Commit waits for the disk. They copy its
// memory, because a page whose write fails would later read as something else. The offer stands for as long
// as its manifest is locked, so it outlives neither this process nor a power cut. A store has one at a time.
func (d *Draft) Offer(namespace string, m Manifest) (withdraw func() error, err error) {
	remove := func() error { return os.RemoveAll(string(d.store.offers())) }
	lock, large, err := d.publish(namespace, m)
	if err != nil {
		return nil, errors.Join(err, remove())
	}
	unlock := sync.OnceValue(lock.Close)
	d.written = large.flushInBackground(func() { _ = unlock() }) // withdraw reports that error
	return func() error { return errors.Join(unlock(), remove()) }, nil
}

func (d *Draft) publish(namespace string, m Manifest) (lock *os.File, large openedFiles, err error) {
	parent, err := d.store.offers().namespaceDir(namespace)
	if err != nil {
		return nil, nil, err
	}
	offer := Dir(filepath.Join(parent, d.id))
	listed, err := seal(d.Dir, false)
	err = errors.Join(err, os.MkdirAll(offer.Images(), 0o700))
	for _, c := range listed {
		err = errors.Join(err, os.Link(d.file(c.Name), offer.file(c.Name)))
	}
	if err = errors.Join(err, disk.Write(offer.file(contentsFile), listed)); err != nil {
		return nil, nil, err
	}
	// They are opened first, because a file tells of a failed write only those who had it open, or the first to ask.
	if large, err = openFiles(d.Dir, alwaysRead); err != nil {
		return nil, nil, err
	}
	m.Version, m.Size = FormatVersion, listed.size()
	if lock, err = disk.WriteLocked(offer.file(manifestFile), m); err != nil {
		large.close()
	}
	return lock, large, err
}

func (s Snapshot) offerStands() bool {
	locked, _ := disk.Locked(s.Dir.file(manifestFile)) // one that has gone does not stand
	return locked
}

// FindOrBorrow is [Store.Find], and after an automatic miss takes a draft that is on offer. A name
// stands only for what is committed, because a pod may take its settings from that.
func (s Store) FindOrBorrow(request settings.Pod, onFailure settings.FailurePolicy, q Query) (Snapshot, error) {
	// An offer is withdrawn after its commit, so in this order one of the two is seen.
	offered, _ := s.offers().In(q.Namespace) // one that cannot be read is not taken
	snapshot, miss := s.Find(request, onFailure, q)
	if miss == nil || len(offered) == 0 || request.Mode != settings.ModeAuto || request.RestoreFrom != nil {
		return snapshot, miss
	}
	borrowed, err := q.Among(offered)
	if borrowed.borrowed = true; err == nil && borrowed.offerStands() {
		return borrowed, nil
	}
	return s.Find(request, onFailure, q)
}

// Borrowed reports whether the snapshot is only a draft on offer.
func (s Snapshot) Borrowed() bool { return s.borrowed }

// CheckOut fills a checkout, and returns the snapshot that it holds. The caller calls confirm once it has
// read all that it needs, and trusts those bytes only if that succeeds.
func (s Store) CheckOut(c Checkout, wanted Snapshot, mapped bool) (got Snapshot, confirm func() error, err error) {
	trusted := func() error { return nil }
	if err = c.Fill(wanted, mapped); !wanted.borrowed {
		return wanted, trusted, err
	}
	stands := wanted.offerStands()
	if committed, ok := s.Lookup(wanted.Namespace, wanted.ID); ok {
		return committed, trusted, errors.Join(c.Empty(), c.Fill(committed, mapped))
	} else if !stands {
		return wanted, nil, givenUp(wanted)
	} else if err != nil {
		return wanted, nil, err
	}
	files, err := openFiles(c.Dir(), 0)
	return wanted, func() error {
		defer files.close()
		if err := files.writeFailure(); err != nil {
			_ = os.Remove(wanted.Dir.file(manifestFile)) // whoever opens the files from now on would not be told
			return reason.SnapshotDamaged.Because("snapshot %s could not be written: %v; check the node's disk", wanted.ID, err)
		} else if wanted.offerStands() {
			return nil
		} else if _, committed := s.Lookup(wanted.Namespace, wanted.ID); committed {
			return nil
		}
		return givenUp(wanted)
	}, err
}

func givenUp(s Snapshot) error {
	return reason.NoSnapshot.Because("the capture of pod %s was given up while snapshot %s was being written; see that pod's events", s.Pod, s.ID)
}
