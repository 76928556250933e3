package hooks

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// shortestRest is the least time between a try and one that a caller triggers.
const shortestRest = 20 * time.Millisecond

func seconds(n int32) time.Duration { return time.Duration(n) * time.Second }

// repeat tries a check at a fixed rate until it has passed often enough in a row, or ctx ends.
func (r Readiness) repeat(ctx context.Context, check Check, pod Pod) error {
	if r.Callers == nil {
		r.Callers = nobody{}
	}
	// A clock that was set back must not stretch the delay.
	age := max(time.Since(r.Started), 0)
	if age < check.Delay {
		r.admitUntil(ctx, time.After(check.Delay-age))
	}
	ticker := time.NewTicker(check.Period)
	defer ticker.Stop()

	var passes int32
	var lastFailure error
	for ctx.Err() == nil {
		// A failure says nothing to callers who came after the try began.
		admit := r.Callers.SoFar()
		began := time.Now()
		err := check.tryOnce(ctx, pod)
		switch {
		case err == nil && passes+1 >= check.Passes:
			return nil
		case err == nil:
			passes++
		case ctx.Err() == nil:
			passes = 0
			lastFailure = err
			if r.OnFailure != nil {
				r.OnFailure(err)
			}
		case lastFailure == nil:
			// A try that was cut short says less than any that ran its course.
			lastFailure = err
		}
		if ctx.Err() != nil {
			break
		}
		admit()
		if passes+1 < check.Passes {
			r.admitUntil(ctx, ticker.C)
		} else {
			r.awaitCaller(ctx, ticker.C, max(time.Since(began), shortestRest))
		}
	}
	return gaveUp(ctx, lastFailure)
}

// admitUntil lets callers in without a try until tick, because no try could end the wait.
func (r Readiness) admitUntil(ctx context.Context, tick <-chan time.Time) {
	for {
		r.Callers.SoFar()()
		select {
		case <-ctx.Done():
			return
		case <-tick:
			return
		case <-r.Callers.Arrived():
		}
	}
}

// awaitCaller waits for tick, or after a rest for a caller. So no crowd keeps a container probed all the time.
func (r Readiness) awaitCaller(ctx context.Context, tick <-chan time.Time, rest time.Duration) {
	rested := time.After(rest)
	var arrived <-chan struct{}
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick:
			return
		case <-arrived:
			return
		case <-rested:
			arrived = r.Callers.Arrived()
		}
	}
}

// nobody is the Callers of a container whose connections are not held.
type nobody struct{}

func (nobody) Arrived() <-chan struct{} { return nil }
func (nobody) SoFar() func()            { return func() {} }

func (c Check) tryOnce(ctx context.Context, pod Pod) error {
	tryCtx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	err := c.Try(tryCtx, pod)
	if err != nil && tryCtx.Err() != nil && ctx.Err() == nil {
		return fmt.Errorf("%w (timeoutSeconds is %.0f)", err, c.Timeout.Seconds())
	}
	return err
}

func gaveUp(ctx context.Context, lastFailure error) error {
	reason := ctx.Err()
	if errors.Is(context.Cause(ctx), errExited) {
		reason = errExited
	}
	if lastFailure == nil {
		return reason
	}
	return fmt.Errorf("%w; last failure: %w", reason, lastFailure)
}
