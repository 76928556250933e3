package store

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/rekindle-dev/rekindle/internal/disk"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
)

// readHealth takes a missing or torn record for a clean one. The snapshot then earns it again.
func readHealth(dir Dir) snapshot.Health {
	health, _ := disk.Read[snapshot.Health](dir.file(healthFile))
	return health
}

func (s Snapshot) update(change func(*snapshot.Health)) error {
	lock, err := disk.Lock(string(s.Dir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer lock.Close()
	health := readHealth(s.Dir)
	change(&health)
	if err := disk.Write(s.Dir.file(healthFile), health); err != nil {
		return fmt.Errorf("record the health of snapshot %s: %w", s.ID, err)
	}
	return nil
}

// MarkUsed puts the snapshot last in line for eviction.
func (s Snapshot) MarkUsed() error {
	return s.update(func(h *snapshot.Health) { h.LastUsed = time.Now() })
}

// RecordPush records how a push has ended.
func (s Snapshot) RecordPush(repository string, outcome reason.Outcome) error {
	return s.update(func(h *snapshot.Health) { h.Push, h.PushedTo = outcome, repository })
}

// Sharing says where the snapshot stands with a repository. It is zero if that is "", or for an import.
func (s Snapshot) Sharing(repository string) reason.Outcome {
	switch {
	case s.Origin == snapshot.Fetched:
		return reason.Fetched.Because("snapshot %s came from the registry", s.ID)
	case repository == "" || s.Origin != "" || s.Unreadable != nil:
		return reason.Outcome{}
	case s.HostMounts && s.Name == "":
		return reason.NotShared.Because("snapshot %s stays on its node, because it may have read a hostPath volume; "+
			"to share it all the same, give it a name", s.ID)
	case s.Retired() && s.Health.Push.Reason != reason.Pushed:
		return reason.NotShared.Because("snapshot %s is retired, and is not pushed", s.ID)
	case s.Health.Quarantine != nil && s.Health.Push.Reason != reason.Pushed:
		return reason.NotShared.Because("snapshot %s is quarantined, and is not pushed", s.ID)
	case s.Health.PushedTo == repository:
		return s.Health.Push
	}
	return reason.Pushing.Because("snapshot %s is being pushed to the registry", s.ID)
}

// MarkOutdated lets the next cold start replace the snapshot.
func (s Snapshot) MarkOutdated() error {
	return s.update(func(h *snapshot.Health) { h.Outdated = true })
}

// Damaged reports whether the node's copy is known to be spoilt, which another of the same snapshot need not be.
func (s Snapshot) Damaged() bool {
	trouble := cmp.Or(s.Unreadable, s.Health.Quarantine)
	return trouble != nil && trouble.Reason == reason.SnapshotDamaged
}

// Successor returns the generation of a snapshot that replaces this one, and the earliest time for
// it. A workload whose every snapshot fails is so tried ever more rarely.
func (s Snapshot) Successor() (generation int, notBefore time.Time) {
	switch {
	case s.Health.Quarantine == nil:
		return 0, time.Time{}
	case s.Generation == 0 || s.Health.Proven || s.Health.Quarantine.Reason == reason.SnapshotDamaged:
		return 1, time.Time{}
	}
	const first, longest = 10 * time.Minute, 24 * time.Hour
	return s.Generation + 1, s.Health.QuarantinedAt.Add(min(first<<min(s.Generation-1, 10), longest))
}
