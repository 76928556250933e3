package hooks

import (
	"context"
	"errors"
	"os"
	"testing"
	"testing/synctest"
	"time"
)

func TestHooksEndWithTheContainer(t *testing.T) {
	g := startGuest(t, guestSpec{OwnRoot: true})
	wantDone := func(err error) {
		t.Helper()
		if !errors.Is(err, os.ErrProcessDone) {
			t.Fatalf("got %v, want os.ErrProcessDone", err)
		}
	}
	probe, action := fileProbe("/never"), fileAction("/tmp/flag")
	probe.PeriodSeconds = maxPeriodSeconds
	err := g.await(t.Context(), probe, func(error) { must(t, g.cmd.Process.Kill()) })
	wantDone(err)
	wantError(t, err, "no such file")

	wantDone(action.Run(t.Context(), g.Target, Restored)) // a zombie
	g.stop()
	wantDone(action.Run(t.Context(), g.Target, Restored))
	wantDone(RemoveFile(g.Target, "/tmp/flag"))
}

func TestAStuckCallHoldsOneThread(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &container{busy: make(chan struct{}, 1)}
		calls, release := make(chan struct{}, 3), make(chan struct{})
		for range cap(calls) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			err := c.isolated(ctx, func() error {
				calls <- struct{}{}
				<-release
				return nil
			})
			cancel()
			wantError(t, err, "did not answer")
		}
		if len(calls) != 1 {
			t.Errorf("%d calls are stuck, want 1", len(calls))
		}
		close(release)
		must(t, c.isolated(t.Context(), func() error { return nil }))
	})
}

func TestAPanicInACallIsAnErrorAndFreesTheThread(t *testing.T) {
	c := &container{busy: make(chan struct{}, 1)}
	wantError(t, c.isolated(t.Context(), func() error { panic("out of range") }), "out of range")
	must(t, c.isolated(t.Context(), func() error { return nil }))
}
