package store

import (
	"sync"
	"testing"
	"time"

	"github.com/rekindle-dev/rekindle/plugin/reason"
)

func TestStrikes(t *testing.T) {
	// s is a strike, d one for damage, and v a clone that vouches.
	for history, want := range map[string]reason.Reason{
		"ss": "", "ssvss": "", "sss": reason.SnapshotQuarantined, "vsss": reason.SnapshotQuarantined,
		"sssv": reason.SnapshotQuarantined, "d": reason.SnapshotDamaged, "dsss": reason.SnapshotDamaged,
	} {
		s := Store(t.TempDir())
		snapshot := commit(t, s, manifest("a", "", 0))
		for _, step := range history {
			switch step {
			case 's':
				check(t, snapshot.Strike(reason.RestoreFailed.Because("boom")))
			case 'd':
				check(t, snapshot.Strike(reason.SnapshotDamaged.Because("torn")))
			case 'v':
				check(t, snapshot.Vouch())
			}
		}
		if _, err := s.Match(Query{Namespace: namespace, Fingerprint: parts()}); reasonOf(err) != want {
			t.Errorf("after %s: %v, want %q", history, err, want)
		}
	}
}

func TestNoStrikeIsLost(t *testing.T) {
	const clones = 16
	s := Store(t.TempDir())
	snapshot := commit(t, s, manifest("a", "", 0))
	write(t, snapshot.Dir.file(healthFile), `{"strikes":`)
	var striking sync.WaitGroup
	for range clones {
		striking.Go(func() {
			if err := snapshot.Strike(reason.RestoreFailed.Because("boom")); err != nil {
				t.Error(err)
			}
		})
	}
	striking.Wait()
	if got := reopen(t, s, snapshot).Health.Strikes; got != clones {
		t.Errorf("%d strikes, want %d", got, clones)
	}

	// A clone may outlive its snapshot.
	check(t, s.Remove(snapshot))
	check(t, snapshot.Vouch())
	wantPods(t, s)
}

func TestSuccessor(t *testing.T) {
	at := time.Unix(1_800_000_000, 0)
	failed := Health{Quarantine: &reason.Outcome{Reason: reason.SnapshotQuarantined}, QuarantinedAt: at}
	for _, tc := range []struct {
		name       string
		health     Health
		generation int
		next       int
		notBefore  time.Time
	}{
		{"healthy", Health{}, 3, 0, time.Time{}},
		{"the first to fail", failed, 0, 1, time.Time{}},
		{"the second", failed, 1, 2, at.Add(10 * time.Minute)},
		{"the third", failed, 2, 3, at.Add(20 * time.Minute)},
		{"the hundredth", failed, 99, 100, at.Add(24 * time.Hour)},
		{"once proven", Health{Quarantine: failed.Quarantine, Proven: true}, 3, 1, time.Time{}},
		{"damaged", Health{Quarantine: &reason.Outcome{Reason: reason.SnapshotDamaged}}, 3, 1, time.Time{}},
	} {
		next, notBefore := Snapshot{Manifest: Manifest{Generation: tc.generation}, Health: tc.health}.Successor()
		if next != tc.next || !notBefore.Equal(tc.notBefore) {
			t.Errorf("%s: got %d at %v, want %d at %v", tc.name, next, notBefore, tc.next, tc.notBefore)
		}
	}
}
