package store

import (
	"errors"
	"io/fs"
	"os"
	"slices"

	"github.com/rekindle-dev/rekindle/internal/disk"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/fingerprint"
)

// maxVariants is how many automatic snapshots of one key stay, whose sources found different things.
const maxVariants = 3

// Supersede takes the name from the snapshot that had a new one's, and removes the snapshots that the
// new one leaves with no purpose. A snapshot whose manifest is known to be damaged goes too.
func (s Store) Supersede(newest Snapshot) error {
	snapshots, err := s.In(newest.Namespace)
	variants := 1
	for _, old := range snapshots {
		if old.ID == newest.ID {
			continue
		}
		if old.Unreadable != nil {
			if old.Damaged() {
				err = errors.Join(err, s.Remove(old))
			}
			continue
		}
		if old.Is(snapshot.Named) {
			if old.Name != newest.Name || old.Container != newest.Container {
				continue
			}
			err = errors.Join(err, s.DropName(old))
		}
		if !old.Picked() || !newest.Picked() || old.Key() != newest.Key() {
			continue
		}
		if Covers(newest.Manifest, old.Manifest) || variants == maxVariants {
			err = errors.Join(err, s.Remove(old))
			continue
		}
		variants++
	}
	return errors.Join(err, s.removeOldRevisions(newest))
}

// keptRevisions leaves a workload its present snapshots, and those for two steps back.
const keptRevisions = 3

// removeOldRevisions keeps the automatic snapshots of a workload's container that were made or restored last,
// and any that is mapped.
func (s Store) removeOldRevisions(newest Snapshot) error {
	if newest.Workload == "" || !newest.Picked() {
		return nil
	}
	snapshots, err := s.In(newest.Namespace)
	snapshots = slices.DeleteFunc(snapshots, func(other Snapshot) bool {
		sameReplica := other.Fingerprint[fingerprint.Ordinal] == newest.Fingerprint[fingerprint.Ordinal]
		return other.Unreadable != nil || !other.Expires() ||
			other.Workload != newest.Workload || other.Container != newest.Container || !sameReplica
	})
	slices.SortStableFunc(snapshots, func(a, b Snapshot) int { return b.lastUse().Compare(a.lastUse()) })
	// Those that were made or fetched ahead of time count apart, or a few bakes would push out the revision that is deployed.
	deployed, ahead := map[string]bool{}, map[string]bool{}
	for _, old := range snapshots {
		kept := deployed
		if (old.StandIn || old.Origin != snapshot.Captured) && !old.Health.Restored {
			kept = ahead
		}
		if key := old.Key(); kept[key] || len(kept) < keptRevisions {
			kept[key] = true
		} else if !old.Mapped() && old.ID != newest.ID {
			err = errors.Join(err, s.Remove(old))
		}
	}
	return err
}

// DropName removes a named snapshot. One that is automatic too stays as that, and no longer answers to the name.
func (s Store) DropName(snap Snapshot) error {
	if !snap.Picked() || snap.Owned() {
		return s.Remove(snap)
	}
	if err := disk.Replace(snap.Dir.file(unnamedFile), func(*os.File) error { return nil }); err != nil {
		return err
	}
	// The registry's copy goes with the name, so the snapshot is due to be pushed again.
	snap.Name = ""
	return snap.RecordPush("", snapshot.Sharing{})
}

// forgetDroppedName applies an earlier [Store.DropName] to the manifest as it was read.
func (s *Snapshot) forgetDroppedName() error {
	if s.Kind() != snapshot.Automatic|snapshot.Named {
		return nil
	}
	_, err := os.Lstat(s.Dir.file(unnamedFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	s.Name = ""
	return nil
}

// RemoveRequested removes the snapshots of a PodSnapshot. It fails while one that may be among them cannot be read.
func (s Store) RemoveRequested(namespace, uid string) error {
	if !snapshot.ValidNamespace(namespace) || uid == "" {
		return nil // no snapshot can be there
	}
	snapshots, err := s.In(namespace)
	for _, snap := range snapshots {
		if snap.Request == uid {
			err = errors.Join(err, s.Remove(snap))
		} else if snap.Version == 0 && snapshot.ProblemOf(snap.Trouble()) == snapshot.Unreadable {
			err = errors.Join(err, snap.Trouble())
		}
	}
	return err
}
