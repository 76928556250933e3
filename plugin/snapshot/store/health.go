package store

import (
	"errors"
	"io/fs"
	"time"

	"github.com/rekindle-dev/rekindle/internal/boot"
	"github.com/rekindle-dev/rekindle/internal/disk"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
)

// readHealth takes a missing or torn record for a clean one. The snapshot then earns it again.
func readHealth(dir Dir) (snapshot.Health, error) {
	health, err := disk.Read[snapshot.Health](dir.file(healthFile))
	if disk.Lost(err) {
		return snapshot.Health{}, nil
	}
	return health, err
}

// freshHealth is that of a snapshot whose files have just been summed.
func freshHealth() snapshot.Health { return snapshot.Health{CheckedIn: boot.ID()} }

// update changes the snapshot's health. A clone may outlive its snapshot, so one that has gone is no error.
func (s Snapshot) update(change func(*snapshot.Health)) error {
	lock, err := disk.Lock(string(s.Dir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer lock.Close()
	health, err := readHealth(s.Dir)
	if err != nil {
		return err
	}
	change(&health)
	return disk.Write(s.Dir.file(healthFile), health)
}

// MarkUsed puts the snapshot last in line for eviction.
func (s Snapshot) MarkUsed() error {
	return s.update(func(h *snapshot.Health) { h.LastUsed = time.Now() })
}

// MarkRestored is MarkUsed for a restore.
func (s Snapshot) MarkRestored() error {
	return s.update(func(h *snapshot.Health) { h.LastUsed, h.Restored = time.Now(), true })
}

// RecordColdStart keeps the latest few, which is enough for a median.
func (s Snapshot) RecordColdStart(podUID string, took time.Duration) error {
	const kept = 5
	return s.update(func(h *snapshot.Health) {
		h.ColdStarts = append(h.ColdStarts, snapshot.ColdStart{PodUID: podUID, Took: took})
		h.ColdStarts = h.ColdStarts[max(len(h.ColdStarts)-kept, 0):]
	})
}

// MarkOutdated lets the next cold start replace the snapshot.
func (s Snapshot) MarkOutdated() error {
	return s.update(func(h *snapshot.Health) { h.Outdated = true })
}

// Trouble says why no pod restores the snapshot. It is nil for one that is readable and not quarantined.
func (s Snapshot) Trouble() error {
	if s.Unreadable != nil {
		return *s.Unreadable
	}
	if s.Health.Quarantine != nil {
		return *s.Health.Quarantine
	}
	return nil
}

// Damaged reports whether the node's copy is known to be damaged. Another copy of the snapshot need not be.
func (s Snapshot) Damaged() bool { return snapshot.ProblemOf(s.Trouble()) == snapshot.Damaged }
