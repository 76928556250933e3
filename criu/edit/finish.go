package edit

import (
	"context"

	"github.com/rekindle-dev/rekindle/criu/tracee"
)

// A step gives a clone something that no image can express, before its first instruction.
type step func(*tracee.Tree) error

// steps is empty for most dumps, whose clones are then not parked.
func (n Notes) steps() (steps []step) {
	steps = append(steps, n.first...)
	if len(n.Attributes.Threads) > 0 {
		steps = append(steps, n.Attributes.Apply)
	}
	if len(n.ThreadFiles) > 0 {
		steps = append(steps, n.reopenThreadFiles)
	}
	if !n.Carried.IsZero() {
		steps = append(steps, n.giveCarried)
	}
	if len(n.StartTimes) > 0 {
		steps = append(steps, n.renewStartTimes)
	}
	return steps
}

// HoldBack has a clone parked although it needs no step, so that it can be looked at before its first instruction.
func (n *Notes) HoldBack() {
	if n.Parkable {
		n.Begin(func(*tracee.Tree) error { return nil })
	}
}

// Begin adds a step that comes before the notes' own. The dump must be parkable.
func (n *Notes) Begin(first func(*tracee.Tree) error) { n.first = append(n.first, first) }

// Unfinished is what is left to do once CRIU has restored the processes.
type Unfinished struct {
	steps  []step
	parked map[uint32]tracee.Parked
}

// Finish does that, and lets the processes run unless last objects. It comes after [Deferred.Apply].
// last is not called if they run already, as [Unfinished.Parks] tells.
func (u Unfinished) Finish(ctx context.Context, initPID int, last func() error) error {
	if !u.Parks() {
		return nil
	}
	return tracee.Finish(ctx, initPID, u.parked, func(tree *tracee.Tree) error {
		for _, step := range u.steps {
			if err := step(tree); err != nil {
				return err
			}
		}
		return last()
	})
}

// Parks reports whether the processes wait for Finish.
func (u Unfinished) Parks() bool { return len(u.steps) > 0 }
