package hooks

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// shortestRest is the least time between a try and one that a caller brings on.
const shortestRest = 20 * time.Millisecond

// pacing is when a hook is tried, and how many passes in a row it needs.
type pacing struct {
	delay, period, timeout time.Duration
	passes                 int32
	onFailure              func(error)
	callers                Callers
}

func seconds(n int32) time.Duration { return time.Duration(n) * time.Second }

// during runs work on a container, and ends its context when that container exits.
func during(ctx context.Context, t Target, work func(context.Context, *container) error) error {
	c, err := openContainer(t)
	if err != nil {
		return err
	}
	defer c.close()

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		if c.awaitExit() {
			cancel(errExited)
		}
	}()
	return work(ctx, c)
}

// against repeats step on a container for as long as that container lives.
func (p pacing) against(ctx context.Context, t Target, step func(context.Context, *container) error) error {
	return during(ctx, t, func(ctx context.Context, c *container) error {
		return p.repeat(ctx, func(ctx context.Context) error { return step(ctx, c) })
	})
}

// repeat calls step at a fixed rate until it has passed often enough in a row, or ctx ends.
func (p pacing) repeat(ctx context.Context, step func(context.Context) error) error {
	if p.callers == nil {
		p.callers = nobody{}
	}
	if p.delay > 0 {
		p.admitUntil(ctx, time.After(p.delay))
	}
	ticker := time.NewTicker(p.period)
	defer ticker.Stop()

	var passes int32
	var lastFailure error
	for ctx.Err() == nil {
		// A failure says nothing to those who came after the try began.
		admit := p.callers.SoFar()
		began := time.Now()
		switch err := p.try(ctx, step); {
		case err == nil:
			if passes++; passes >= p.passes {
				return nil
			}
		case ctx.Err() == nil:
			passes, lastFailure = 0, err
			if p.onFailure != nil {
				p.onFailure(err)
			}
		case lastFailure == nil:
			// A try that was cut short says less than any that ran its course.
			lastFailure = err
		}
		if ctx.Err() != nil {
			break
		}
		admit()
		if passes+1 < p.passes {
			p.admitUntil(ctx, ticker.C)
		} else {
			p.awaitCaller(ctx, ticker.C, max(time.Since(began), shortestRest))
		}
	}
	return gaveUp(ctx, lastFailure)
}

// admitUntil lets callers in without a try until tick, because no try could end the wait.
func (p pacing) admitUntil(ctx context.Context, tick <-chan time.Time) {
	for {
		p.callers.SoFar()()
		select {
		case <-ctx.Done():
			return
		case <-tick:
			return
		case <-p.callers.Arrived():
		}
	}
}

// awaitCaller waits for tick, or after a rest for a caller. So no crowd keeps a container probed all the time.
func (p pacing) awaitCaller(ctx context.Context, tick <-chan time.Time, rest time.Duration) {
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
			arrived = p.callers.Arrived()
		}
	}
}

// nobody is the Callers of a container whose connections are not held.
type nobody struct{}

func (nobody) Arrived() <-chan struct{} { return nil }
func (nobody) SoFar() func()            { return func() {} }

func (p pacing) try(ctx context.Context, step func(context.Context) error) error {
	stepCtx, cancel := context.WithTimeout(ctx, p.timeout)
	defer cancel()
	err := step(stepCtx)
	if err != nil && stepCtx.Err() != nil && ctx.Err() == nil {
		return fmt.Errorf("%w (timeoutSeconds is %.0f)", err, p.timeout.Seconds())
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
