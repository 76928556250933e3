package hooks

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// pacing is when a hook is tried, and how many passes in a row it needs.
type pacing struct {
	delay, period, timeout time.Duration
	passes                 int32
	onFailure              func(error)
}

func seconds(n int32) time.Duration { return time.Duration(n) * time.Second }

// against repeats step on a container for as long as that container lives.
func (p pacing) against(ctx context.Context, t Target, step func(context.Context, *container) error) error {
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
	return p.repeat(ctx, func(ctx context.Context) error { return step(ctx, c) })
}

// repeat calls step at a fixed rate until it has passed often enough in a row, or ctx ends.
func (p pacing) repeat(ctx context.Context, step func(context.Context) error) error {
	if p.delay > 0 {
		await(ctx, time.After(p.delay))
	}
	ticker := time.NewTicker(p.period)
	defer ticker.Stop()

	var passes int32
	var lastFailure error
	for ; ctx.Err() == nil; await(ctx, ticker.C) {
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
	}
	return gaveUp(ctx, lastFailure)
}

func (p pacing) try(ctx context.Context, step func(context.Context) error) error {
	stepCtx, cancel := context.WithTimeout(ctx, p.timeout)
	defer cancel()
	err := step(stepCtx)
	if err != nil && stepCtx.Err() != nil && ctx.Err() == nil {
		return fmt.Errorf("%w (timeoutSeconds is %.0f)", err, p.timeout.Seconds())
	}
	return err
}

func await(ctx context.Context, tick <-chan time.Time) {
	select {
	case <-ctx.Done():
	case <-tick:
	}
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
