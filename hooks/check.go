package hooks

import (
	"context"
	"net"
	"net/netip"
	"time"
)

// Check is a probe in any form: one try of it, and when to make that.
type Check struct {
	// Delay counts from the container's start.
	Delay, Period, Timeout time.Duration
	// Passes is how many tries in a row must pass.
	Passes int32
	Try    func(ctx context.Context, pod Pod) error
}

// Pod is what a [Check] can reach.
type Pod struct{ c *container }

// Dial connects from inside the pod's network to one of the pod's own processes. The address must be
// the pod's, or on loopback.
func (p Pod) Dial(ctx context.Context, addr netip.AddrPort) (net.Conn, error) {
	return p.c.dialOwn(ctx, addr)
}

// Exec runs a command in the container, which must exit with 0.
func (p Pod) Exec(ctx context.Context, argv []string) error {
	return (&Exec{Command: argv}).probe(ctx, p.c)
}

// Callers are the connections that wait outside a container to learn whether it is ready.
type Callers interface {
	// Arrived receives when one has come.
	Arrived() <-chan struct{}
	// SoFar returns a function that lets in those who have come by now.
	SoFar() (admit func())
}

// Readiness is a row of checks that must pass one after another.
type Readiness struct {
	Checks []Check
	// Started is when the container started.
	Started time.Time
	// OnFailure, if set, is told of each failed try.
	OnFailure func(error)
	// Callers, if set, bring on a try at once if that could be the last. They are let in unless it is.
	Callers Callers
}

// Wait returns nil once every check has passed. It ends early only with ctx, or with
// [os.ErrProcessDone] when the container exits.
func (r Readiness) Wait(ctx context.Context, t Target) error {
	return during(ctx, t, func(ctx context.Context, c *container) error {
		for _, check := range r.Checks {
			try := func(ctx context.Context) error { return check.Try(ctx, Pod{c}) }
			if err := r.pacing(check).repeat(ctx, try); err != nil {
				return err
			}
		}
		return nil
	})
}

func (r Readiness) pacing(check Check) pacing {
	// A clock that was set back must not stretch the delay.
	age := max(time.Since(r.Started), 0)
	return pacing{
		delay: check.Delay - age, period: check.Period, timeout: check.Timeout, passes: check.Passes,
		onFailure: r.OnFailure, callers: r.Callers,
	}
}
