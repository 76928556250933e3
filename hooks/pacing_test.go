package hooks

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

var errNotYet = errors.New("not yet")

// script plays one letter a try (pass, fail, slow failure, hang), and notes when each began on
// synctest's clock.
type script struct {
	steps   string
	origin  time.Time
	started []float64
}

func (s *script) step(ctx context.Context, _ Pod) error {
	letter := s.steps[len(s.started)]
	s.started = append(s.started, time.Since(s.origin).Seconds())
	switch letter {
	case 'p':
		return nil
	case 's':
		<-time.After(time.Second / 2)
	case 'h':
		<-ctx.Done()
		return errors.New("hung")
	}
	return errNotYet
}

func TestProbePacing(t *testing.T) {
	for _, tc := range []struct {
		name     string
		probe    Probe
		age      time.Duration
		steps    string
		want     []float64
		failures int
	}{
		{"first try at once", Probe{}, 0, "p", []float64{0}, 0},
		{"fixed rate", Probe{PeriodSeconds: 2}, 0, "ssp", []float64{0, 2, 4}, 2},
		{"delay counts from the start", Probe{InitialDelaySeconds: 10}, 3 * time.Second, "fp", []float64{7, 8}, 1},
		{"delay already over", Probe{InitialDelaySeconds: 10}, time.Hour, "p", []float64{0}, 0},
		{"start in the future", Probe{InitialDelaySeconds: 10}, -time.Hour, "p", []float64{10}, 0},
		{"failure resets the count", Probe{SuccessThreshold: 3}, 0, "ppfppp", []float64{0, 1, 2, 3, 4, 5}, 1},
		{"timeout", Probe{TimeoutSeconds: 3, PeriodSeconds: 2}, 0, "hfp", []float64{0, 3, 4}, 2},
	} {
		t.Run(tc.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				tc.probe.File = &File{Path: "/ready"}
				check, err := tc.probe.Check()
				must(t, err)
				s, failures := script{steps: tc.steps, origin: time.Now()}, 0
				readiness := Readiness{Started: s.origin.Add(-tc.age), OnFailure: func(error) { failures++ }}
				check.Try = s.step
				must(t, readiness.repeat(t.Context(), check, Pod{}))
				if !slices.Equal(s.started, tc.want) || failures != tc.failures {
					t.Fatalf("tries began at %v with %d failures, want %v with %d", s.started, failures, tc.want, tc.failures)
				}
			})
		})
	}
}

// crowd has callers arrive at given times, and notes when each was let in.
type crowd struct {
	origin   time.Time
	arrived  chan struct{}
	count    atomic.Int64
	admitted []float64
}

func (c *crowd) Arrived() <-chan struct{} { return c.arrived }

func (c *crowd) SoFar() func() {
	select {
	case <-c.arrived:
	default:
	}
	count := int(c.count.Load())
	return func() {
		for len(c.admitted) < count {
			c.admitted = append(c.admitted, time.Since(c.origin).Seconds())
		}
	}
}

func TestCallersBringOnATry(t *testing.T) {
	for _, tc := range []struct {
		name                      string
		check                     Check
		steps                     string
		arrivals, tries, admitted []float64
	}{
		{"let in by a failure, kept by a pass", Check{Passes: 1}, "ffp", []float64{2, 3}, []float64{0, 2, 3}, []float64{2}},
		{"an earlier try does not count, and is followed by a rest", Check{Passes: 1}, "sp", []float64{0.25}, []float64{0, 1}, nil},
		{"no try in the delay", Check{Passes: 1, Delay: 5 * time.Second}, "p", []float64{2}, []float64{5}, []float64{2}},
		{"only the last pass is brought on", Check{Passes: 3}, "ppp", []float64{2, 12}, []float64{0, 10, 12}, []float64{2}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := script{steps: tc.steps, origin: time.Now()}
				callers := &crowd{origin: s.origin, arrived: make(chan struct{}, 1)}
				for _, at := range tc.arrivals {
					time.AfterFunc(time.Duration(at*float64(time.Second)), func() {
						callers.count.Add(1)
						callers.arrived <- struct{}{}
					})
				}
				tc.check.Period, tc.check.Timeout = 10*time.Second, time.Second
				tc.check.Try = s.step
				must(t, Readiness{Started: s.origin, Callers: callers}.repeat(t.Context(), tc.check, Pod{}))
				if !slices.Equal(s.started, tc.tries) || !slices.Equal(callers.admitted, tc.admitted) {
					t.Fatalf("tried at %v and let in at %v, want %v and %v", s.started, callers.admitted, tc.tries, tc.admitted)
				}
			})
		})
	}
}

func TestActionDeadline(t *testing.T) {
	for _, tc := range []struct {
		steps    string
		deadline time.Duration
		want     string
	}{
		{"", 0, "context deadline exceeded"},
		{"h", time.Second / 2, "context deadline exceeded; last failure: hung"},
		{"hff", 4500 * time.Millisecond, "context deadline exceeded; last failure: not yet"},
		{"fh", 2500 * time.Millisecond, "context deadline exceeded; last failure: not yet"},
		{"fh", 3500 * time.Millisecond, "context deadline exceeded; last failure: hung (timeoutSeconds is 1)"},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), tc.deadline)
			defer cancel()
			s, action := script{steps: tc.steps}, Action{PeriodSeconds: 2, TimeoutSeconds: 1}
			check := action.check(Restored)
			check.Try = s.step
			err := Readiness{}.repeat(ctx, check, Pod{})
			if !errors.Is(err, context.DeadlineExceeded) || err.Error() != tc.want || len(s.started) != len(tc.steps) {
				t.Errorf("%q: got %q after %d tries, want %q", tc.steps, err, len(s.started), tc.want)
			}
		})
	}
}
