package capture

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// Each try is made by a new daemon, so the back-off must be on record.
func TestFailedCapturesBackOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := store.Store(t.TempDir())
		for i, step := range []struct {
			passed         time.Duration
			calledOff, due bool
		}{
			{0, true, true}, {0, false, true}, {0, false, true},
			{59 * time.Second, false, false}, {2 * time.Second, false, true},
			{119 * time.Second, false, false}, {2 * time.Second, false, true},
		} {
			time.Sleep(step.passed)
			j := newDaemon(s).NewJob(coldStart(0))
			err := j.takeClaim()
			if due := err == nil; due != step.due {
				t.Errorf("step %d: got %v, want due = %v", i, err, step.due)
			}
			j.disturbed = err == nil
			if err := j.Close(step.calledOff); err != nil {
				t.Fatal(err)
			}
		}
	})
}

func TestQuarantinedSnapshotsBackOff(t *testing.T) {
	quarantined := &snapshot.Error{Problem: snapshot.Quarantined}
	for name, c := range map[string]struct {
		health           snapshot.Health
		generation, next int
		pause            time.Duration
	}{
		"healthy":           {snapshot.Health{}, 3, 0, 0},
		"the first to fail": {snapshot.Health{Quarantine: quarantined}, 0, 1, 0},
		"the second":        {snapshot.Health{Quarantine: quarantined}, 1, 2, 10 * time.Minute},
		"the third":         {snapshot.Health{Quarantine: quarantined}, 2, 3, 20 * time.Minute},
		"the hundredth":     {snapshot.Health{Quarantine: quarantined}, 99, 100, 24 * time.Hour},
		"once proven":       {snapshot.Health{Quarantine: quarantined, Proven: true}, 3, 1, 0},
		"damaged":           {snapshot.Health{Quarantine: &snapshot.Error{Problem: snapshot.Damaged}}, 3, 1, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			c.health.QuarantinedAt = time.Now()
			replaced := store.Snapshot{Manifest: snapshot.Manifest{Generation: c.generation}, Health: c.health}
			j := newDaemon(store.Store(t.TempDir())).NewJob(coldStart(0))
			if c.pause > 0 {
				time.Sleep(c.pause - time.Second)
				if j.checkBackOff(replaced) == nil {
					t.Errorf("%s: a capture is due before %v", name, c.pause)
				}
				time.Sleep(time.Second)
			}
			if err := j.checkBackOff(replaced); err != nil || j.manifest.Generation != c.next {
				t.Errorf("%s: got generation %d and %v, want %d", name, j.manifest.Generation, err, c.next)
			}
		})
	}
}
