package store

import (
	"errors"
	"testing"

	"github.com/rekindle-dev/rekindle/plugin/snapshot"
)

func TestASnapshotIsSpentOnce(t *testing.T) {
	tickets := Store(t.TempDir()).Tickets("state")
	check(t, errors.Join(tickets.Issue("id", "first"), tickets.Issue("id", "second"), tickets.Issue("other", "third")))
	check(t, tickets.Spend("id", "first"))
	if tickets.Spend("id", "second") == nil || tickets.Spend("id", "first") == nil {
		t.Error("it was spent twice")
	}
	check(t, tickets.Withdraw())
	if spent, _ := tickets.Spent("id"); !spent || tickets.Spend("other", "third") == nil {
		t.Error("a withdrawal has taken the wrong tickets")
	}
}

func TestASignalAndAVerdictRuleEachOtherOut(t *testing.T) {
	s := Store(t.TempDir())
	var signalled error
	signal := func() { signalled = errors.New("it was signalled") }
	unsignalled := func() error { return signalled }
	check(t, s.Decide(Verdict{PodUID: "kept"}, unsignalled))
	if _, kept := s.Unless("kept", signal); !kept || signalled != nil {
		t.Error("a pod that was kept got its signal")
	}
	if _, kept := s.Unless("late", signal); kept || s.Decide(Verdict{PodUID: "late"}, unsignalled) == nil {
		t.Error("a pod that got its signal was kept")
	}
}

func TestTheQuotaNeverEvictsKeptState(t *testing.T) {
	s := Store(t.TempDir())
	for _, origin := range []snapshot.Origin{snapshot.Captured, snapshot.Fetched} {
		m := manifest("kept", "", 0)
		m.Automatic, m.Origin, m.KeptIn = false, origin, &snapshot.StateRef{Name: "pod-web"}
		commit(t, s, m)
	}
	err := s.MakeRoom(Quota{Bytes: 1}, 1, 0)
	if all, _ := s.All(); err == nil || len(all) != 2 {
		t.Errorf("%d are left (%v)", len(all), err)
	}
}
