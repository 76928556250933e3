package store

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
)

// replay records a history of steps, each a letter and a pod: s is a strike, o a failure of the pod's own,
// d damage, v a clone that vouches, and u the user's word.
func replay(t *testing.T, history string) (Store, Snapshot) {
	s := Store(t.TempDir())
	snap := commit(t, s, manifest("a", "", 0))
	for step := range strings.FieldsSeq(history) {
		switch pod := step[1:]; step[0] {
		case 's':
			check(t, snap.Strike(pod, reason.RestoreFailed.Because("boom")))
		case 'o':
			check(t, snap.Excuse(pod, reason.RestoreFailed.Because("boom")))
		case 'd':
			check(t, snap.Strike(pod, snapshot.Damaged.Because("torn")))
		case 'v':
			check(t, snap.Vouch(pod))
		case 'u':
			check(t, snap.Unquarantine())
		}
	}
	return s, reopen(t, s, snap)
}

func TestStrikes(t *testing.T) {
	const quarantined = reason.SnapshotQuarantined
	for history, want := range map[string]reason.Reason{
		"s1 s2": "", "s1 s2 v3 s4 s5": "", "s1 s1 s1 s1 s2 s2": "", "o1 o2 o3 o4": "", "s1 s2 s3 u s1 s2": "",
		"s1 s2 s3": quarantined, "v1 s1 s2 s3": quarantined, "s1 s2 s3 v4": quarantined, "o1 s1 s2 o4 s3": quarantined,
		"s1 s2 v3 s1 s2 s4": quarantined, "d1": reason.SnapshotDamaged, "d1 s2 s3 s4": reason.SnapshotDamaged,
	} {
		s, _ := replay(t, history)
		if _, err := s.Match(Query{Namespace: namespace, Fingerprint: parts()}); reasonOf(err) != want {
			t.Errorf("after %s: %v, want %q", history, err, want)
		}
	}
}

func TestAPodGivesUpForItself(t *testing.T) {
	for history, want := range map[string]bool{
		"s1 s1": false, "s1 s1 s1": true, "o1 s1 o1": true, "s1 v2 s1 v2 s1 v2": true,
		"s1 s1 v1 s1": false, "s2 s2 s2": false, "s1 s1 s1 u": false,
	} {
		_, snap := replay(t, history)
		if err := snap.CheckPod("1"); (err != nil) != want {
			t.Errorf("after %s: %v, want an error: %v", history, err, want)
		}
	}
}

func TestFailedPodsAreBounded(t *testing.T) {
	var history strings.Builder
	for pod := range maxFailedPods + 5 {
		fmt.Fprint(&history, " o", pod)
	}
	_, snap := replay(t, history.String())
	if failed := snap.Health.Failed; len(failed) != maxFailedPods || failed[0].UID != "5" {
		t.Errorf("%d pods are on record, from %s on", len(failed), failed[0].UID)
	}
}

func TestNoStrikeIsLost(t *testing.T) {
	const clones = 16
	s := Store(t.TempDir())
	snap := commit(t, s, manifest("a", "", 0))
	write(t, snap.Dir.file(healthFile), `{"strikes":`)
	var striking sync.WaitGroup
	for pod := range clones {
		striking.Go(func() {
			if err := snap.Strike(fmt.Sprint(pod), reason.RestoreFailed.Because("boom")); err != nil {
				t.Error(err)
			}
		})
	}
	striking.Wait()
	if got := reopen(t, s, snap).Health.Strikes; got != clones {
		t.Errorf("%d strikes, want %d", got, clones)
	}

	// A clone may outlive its snapshot.
	check(t, s.Remove(snap))
	check(t, snap.Vouch("1"))
	wantPods(t, s)
}

// These records are as earlier releases wrote them.
func TestStoredHealthKeepsItsMeaning(t *testing.T) {
	s := Store(t.TempDir())
	snap := commit(t, s, manifest("a", "", 0))
	for _, tc := range []struct {
		record  string
		problem snapshot.Problem
		state   snapshot.ShareState
	}{
		{`{"quarantine":{"reason":"SnapshotDamaged","message":"torn"}}`, snapshot.Damaged, snapshot.NotShared},
		{`{"quarantine":{"reason":"SnapshotQuarantined","message":"boom"}}`, snapshot.Quarantined, snapshot.NotShared},
		{`{"push":{"reason":"Pushed","message":"done"},"pushedTo":"here"}`, "", snapshot.Pushed},
		{`{"push":{"reason":"PushFailed","message":"denied"},"pushedTo":"here"}`, "", snapshot.PushFailed},
		{`{"push":{"reason":"NotShared","message":"old"},"pushedTo":"here"}`, "", snapshot.NotShared},
		{`{"push":{"reason":"Pushed","message":"done"},"pushedTo":"elsewhere"}`, "", snapshot.Pushing},
	} {
		write(t, snap.Dir.file(healthFile), tc.record)
		got := reopen(t, s, snap)
		wantProblem(t, tc.record, got.Trouble(), tc.problem)
		if state := got.Sharing("here").State; state != tc.state {
			t.Errorf("%s: it is %q, want %q", tc.record, state, tc.state)
		}
		check(t, snap.update(func(*snapshot.Health) {}))
		if again := read(t, snap.Dir.file(healthFile)); again != tc.record {
			t.Errorf("%s is written back as %s", tc.record, again)
		}
	}
}
