package hooks

import (
	"context"
	"net"
	"net/netip"
	"time"
)

// Check is a hook in any form: one try of it, and when to make that try.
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
	// Callers, if set, trigger a try at once if one more pass would end the wait. Otherwise they are let in.
	Callers Callers
}

// Wait returns nil once every check has passed. It ends early only with ctx, or with
// [os.ErrProcessDone] when the container exits.
func (r Readiness) Wait(ctx context.Context, t Target) error {
	c, err := openContainer(t)
	if err != nil {
		return err
	}
	defer c.close()
	ctx, cancel := c.watch(ctx)
	defer cancel(nil)
	for _, check := range r.Checks {
		if err := r.repeat(ctx, check, Pod{c}); err != nil {
			return err
		}
	}
	return nil
}

// Once makes one try, at once.
func (check Check) Once(ctx context.Context, t Target) error {
	c, err := openContainer(t)
	if err != nil {
		return err
	}
	defer c.close()
	ctx, cancel := context.WithTimeout(ctx, check.Timeout)
	defer cancel()
	return check.Try(ctx, Pod{c})
}
