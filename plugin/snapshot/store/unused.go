package store

import (
	"slices"
	"time"

	"github.com/rekindle-dev/rekindle/internal/disk"
)

const (
	unusedFile = "unused.json"
	// streakLifetime is above the longest back-off, and forgets the workloads that have gone.
	streakLifetime = 48 * time.Hour
	maxStreaks     = 1024
	maxRefused     = 16
)

// Streak counts the automatic snapshots of one workload's container since the node last restored it.
// It outlives those snapshots, because each may replace the one before.
type Streak struct {
	// Workload is a digest of what the workload's pods have in common.
	Workload  string    `json:"workload"`
	Snapshots int       `json:"snapshots"`
	Last      time.Time `json:"last"`
	// Captured and Refused are digests of cold starts: the last that was captured, and the latest that were not.
	Captured string   `json:"captured"`
	Refused  []string `json:"refused,omitempty"`
}

// readStreaks takes a missing or torn record for an empty one, which costs a few captures.
func (s Store) readStreaks() []Streak {
	streaks, _ := disk.Read[[]Streak](s.path(unusedFile))
	return slices.DeleteFunc(streaks, func(streak Streak) bool { return time.Since(streak.Last) > streakLifetime })
}

// Streak returns a workload's streak, which has no snapshots if there is none.
func (s Store) Streak(workload string) Streak {
	for _, streak := range s.readStreaks() {
		if streak.Workload == workload {
			return streak
		}
	}
	return Streak{Workload: workload}
}

// WriteStreak replaces a workload's streak. One with no snapshots is removed.
// Only the daemon calls it, one call at a time.
func (s Store) WriteStreak(streak Streak) error {
	streaks := slices.DeleteFunc(s.readStreaks(), func(other Streak) bool { return other.Workload == streak.Workload })
	if streak.Snapshots > 0 {
		streak.Refused = streak.Refused[max(len(streak.Refused)-maxRefused, 0):]
		streaks = append(streaks, streak)
	}
	return disk.Write(s.path(unusedFile), streaks[max(len(streaks)-maxStreaks, 0):])
}
