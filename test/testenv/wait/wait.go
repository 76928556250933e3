// Package wait polls for a condition, so that tests need not sleep.
package wait

import (
	"context"
	"errors"
	"fmt"
	"time"
)

const (
	firstPause   = 2 * time.Millisecond
	longestPause = 50 * time.Millisecond
)

// For calls check until it returns nil. When time runs out, the error names
// what was awaited and gives check's last complaint.
func For(ctx context.Context, timeout time.Duration, what string, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var complaint error
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		err := check(ctx)
		if err == nil {
			return nil
		}
		if final, ok := errors.AsType[finalError](err); ok {
			return fmt.Errorf("waiting for %s: %w", what, final.error)
		}
		// A check that the deadline cut short says less than the one before it.
		if complaint == nil || ctx.Err() == nil {
			complaint = err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("waiting for %s: %w: %w", what, ctx.Err(), complaint)
		case <-time.After(pause):
		}
	}
}

// GiveUp marks an error that more waiting cannot cure. For returns it at once.
func GiveUp(err error) error { return finalError{err} }

type finalError struct{ error }
