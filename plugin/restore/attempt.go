package restore

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/container/kernel"
	"github.com/rekindle-dev/rekindle/plugin/container/record"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// undoStack has an entry for each change that a restore has made to the container.
type undoStack []func() error

func (u *undoStack) push(undo func() error) { *u = append(*u, undo) }

func (u *undoStack) unwind() (err error) {
	for _, undo := range slices.Backward(*u) {
		err = errors.Join(err, catchPanic(undo))
	}
	return err
}

// attempt restores the snapshot, or else leaves the container as it found it and returns a [failure].
func attempt(c container, snap store.Snapshot) error {
	hierarchies, err := kernel.PredictCgroups(kernel.SandboxOf(c.Spec), c.plan.SandboxID, c.plan.ContainerID)
	if err != nil {
		return failure{error: fmt.Errorf("find the container's cgroups: %w", err)}
	}
	begun := record.Attempt{Snapshot: snap.ID, Runc: c.result.Runc, Cgroups: cgroupsIn(hierarchies)}
	end, err := c.state.BeginAttempt(c.plan, begun)
	if err != nil {
		return failure{error: err}
	}
	defer func() { _ = end() }() // a record that stays costs one cold start
	timeout := c.plan.Settings.RestoreTimeout()
	late := fmt.Errorf("restoreTimeoutSeconds (%v) ran out", timeout)
	ctx, cancel := context.WithDeadlineCause(context.Background(), c.began.Add(timeout), late)
	defer cancel()

	var undo undoStack
	// The count is the whole node's, because runc removes the cgroup of a restore that fails.
	// Another pod's kill at the same moment spares the snapshot one strike.
	earlierKills := kernel.OOMKills()
	err = catchPanic(func() error { return makeClone(ctx, c, snap, hierarchies, &undo) })
	if err == nil {
		return nil // the daemon tidies up, so that the start does not wait for that
	}
	around := circumstances{timedOut: ctx.Err() != nil, outOfMemory: kernel.OOMKills() > earlierKills}
	undoErr := undo.unwind()
	err = blame(c, snap, err, around)
	_ = c.checkout.Empty() // goes with the container at the latest
	if undoErr != nil {
		return failure{error: fmt.Errorf("%w; and it could not be undone: %w", err, undoErr), dirty: true}
	}
	writeFailedFile(c.Bundle, snap.Settings.RestoreFailedFile())
	return failure{error: err}
}

// CleanUpAbandoned ends what is left of a restore whose runtime was killed, and says so. The record
// stays until the pod's next start, which is then cold.
func CleanUpAbandoned(state record.Root, plan record.Plan) (last record.Attempt, outcome reason.Outcome, found bool) {
	last, found = state.AbandonedAttempt(plan)
	if found {
		_ = last.Runc.Destroy(last.Cgroups) // whoever comes next tries again
		outcome = reason.RestoreInterrupted.Because("the restore of snapshot %s was cut off, so the next start is cold",
			last.Snapshot)
	}
	return last, outcome, found
}

// checkLastAttempt returns an error, once, after a restore of this container in this pod was cut off.
func checkLastAttempt(c container) error {
	last, interrupted, found := CleanUpAbandoned(c.state, c.plan)
	if !found {
		return nil
	}
	if snap, err := c.store.Get(last.Snapshot); err == nil {
		_ = snap.Excuse(c.plan.Pod.UID, interrupted) // without the record, the pod tries once more
	}
	return errors.Join(interrupted, c.state.ForgetAttempt(c.plan))
}
