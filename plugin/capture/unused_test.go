package capture

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/container/record"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/fingerprint"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// coldStart describes a pod whose variable has a value that no snapshot has.
func coldStart(value int) Request {
	return Request{
		Automatic: true,
		Plan:      record.Plan{Container: "main", Hint: "5d8f", Pod: fingerprint.Pod{Namespace: "shop"}},
		Result: record.Result{
			Outcome:     reason.SnapshotMismatch.Because("env RUN differs"),
			Fingerprint: fingerprint.Fingerprint{fingerprint.Env("RUN"): {Digest: fmt.Sprint(value)}},
		},
	}
}

// consider has a new daemon take a cold start as far as its claim, and takes the capture to succeed.
func consider(s store.Store, request Request) error {
	j := newDaemon(s).NewJob(request)
	if err := j.takeClaim(); err != nil {
		return err
	}
	j.committed = true
	return j.Close(false)
}

// newDaemon keeps its records beside the store.
func newDaemon(s store.Store) *Capturer { return New(record.Root(s), s, store.Quota{}) }

func TestWhichColdStartsAreCaptured(t *testing.T) {
	const starts = 20
	for name, tc := range map[string]struct {
		vary func(r *Request, i int)
		want int
	}{
		"pods of one template":   {func(*Request, int) {}, maxUnused},
		"pods with no template":  {func(r *Request, i int) { r.Plan.Hint = fmt.Sprint("spec-", i) }, maxUnused},
		"with a registry":        {func(r *Request, _ int) { r.Plan.Shared = true }, maxUnusedShared},
		"ordinals":               {func(r *Request, i int) { r.Plan.Pod.Ordinal = fmt.Sprint("db-", i) }, starts},
		"rollouts":               {func(r *Request, i int) { r.Plan.Hint = fmt.Sprint("hash", i) }, starts},
		"captures by name":       {func(r *Request, _ int) { r.Name = "warm" }, starts},
		"snapshots that expired": {func(r *Request, _ int) { r.Result.Miss = snapshot.Expired }, starts},
		"alike, and never used":  {func(r *Request, _ int) { *r = coldStart(0) }, maxUnused + secondChances},
	} {
		s, captured := store.Store(t.TempDir()), 0
		for i := range starts {
			request := coldStart(i)
			tc.vary(&request, i)
			err := consider(s, request)
			if err == nil {
				captured++
			} else if !strings.Contains(err.Error(), "env RUN differs") {
				t.Errorf("%s: the refusal is %v", name, err)
			}
		}
		if captured != tc.want {
			t.Errorf("%s: %d were captured, want %d", name, captured, tc.want)
		}
	}
}

func TestAPauseEndsByItselfAndGrows(t *testing.T) {
	s := store.Store(t.TempDir())
	next := 0
	captures := func() bool {
		next++
		return consider(s, coldStart(next)) == nil
	}
	for range maxUnused {
		captures()
	}
	for i, step := range []struct {
		passed time.Duration
		want   bool
	}{{9 * time.Minute, false}, {2 * time.Minute, true}, {11 * time.Minute, false}, {10 * time.Minute, true}} {
		streak := s.Streak(workloadOf(coldStart(0).Plan, coldStart(0).Result))
		streak.Last = streak.Last.Add(-step.passed)
		if err := s.WriteStreak(streak); err != nil {
			t.Fatal(err)
		}
		if got := captures(); got != step.want {
			t.Errorf("step %d: captured = %v, want %v", i, got, step.want)
		}
	}
}

func TestCapturesUnderWayCount(t *testing.T) {
	c := newDaemon(store.Store(t.TempDir()))
	for i := range maxUnused + 1 {
		err := c.NewJob(coldStart(i)).takeClaim()
		if refused := err != nil; refused != (i == maxUnused) {
			t.Errorf("claim %d: %v", i, err)
		}
	}
}
