package restore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rekindle-dev/rekindle/criu/blocked"
	"github.com/rekindle-dev/rekindle/criu/edit"
	"github.com/rekindle-dev/rekindle/hooks"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/container/kernel"
	"github.com/rekindle-dev/rekindle/plugin/container/record"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// makeClone turns the container into a clone of the snapshot, which stays frozen until its start.
// A step that changes the container pushes its undo.
func makeClone(ctx context.Context, c container, snap store.Snapshot, hierarchies []kernel.Hierarchy, undo *undoStack) error {
	if err := checkAfterBoot(c, snap); err != nil {
		return err
	}
	mapped := chooseMapping(c, snap)
	if err := c.checkout.Fill(snap, mapped.isUsed()); err != nil {
		return err
	}
	if err := mapped.Narrow(c.checkout.Dir().Images()); err != nil {
		return err
	}
	images, err := layAndEdit(ctx, c, snap, undo)
	if err != nil {
		return err
	}
	if err := prepareGuard(c, mapped, &images.notes, undo); err != nil {
		return err
	}
	unfinished, err := edit.Park(c.checkout.Dir().Images(), images.notes)
	if err != nil {
		return err
	}
	if err := edit.AdvanceClocks(c.checkout.Dir().Images(), images.notes); err != nil {
		return err
	}
	preparePipes(c.Spec.Process.User)
	console, err := openConsole(c.call.ConsoleSocket)
	if err != nil {
		return err
	}
	defer console.close()
	pid, err := runCRIU(ctx, c, images, hierarchies, console.socket, undo)
	if err != nil {
		return err
	}
	if err := unfinished.Finish(ctx, pid); err != nil {
		return err
	}
	cgroup, err := adopt(pid, c.Spec.Process.OOMScoreAdj)
	if err != nil {
		return err
	}
	actions := snap.Settings.RestoreActions()
	if slices.ContainsFunc(actions, func(a hooks.Action) bool { return a.Signal != nil }) {
		blocked.AwaitRunning(cgroup.AllPIDs())
	}
	if err := runPostRestore(ctx, c, actions, pid); err != nil {
		return err
	}
	c.result.Waiters = lookAtWaiters(cgroup, len(actions) > 0)
	if err := freezeUntilStart(cgroup, pid); err != nil {
		return err
	}
	if err := c.dir.WriteResult(restoredResult(c, snap, mapped, cgroup)); err != nil {
		return err
	}
	logOrigin(c, snap)
	return console.handOver()
}

// checkAfterBoot waits for the check no longer than a cold start would take, unless the pod has asked for the snapshot by name.
func checkAfterBoot(c container, snap store.Snapshot) error {
	limit := time.Until(c.began.Add(c.plan.Settings.RestoreTimeout() * 3 / 4))
	if c.plan.Request.RestoreFrom == nil && !c.plan.Insists() {
		limit = min(limit, max(snap.WarmUp, time.Second))
	}
	err := snap.CheckAfterBoot(limit)
	if errors.Is(err, store.ErrCheckTooSlow) {
		return declined{reason.CheckTooSlow.Because("snapshot %s has not been checked since the node's boot, and that would take "+
			"over %v; the check goes on for the next pod", snap.ID, limit.Round(100*time.Millisecond))}
	}
	return err
}

// layAndEdit lays in the snapshot's files, and edits its images meanwhile.
func layAndEdit(ctx context.Context, c container, snap store.Snapshot, undo *undoStack) (images editedImages, err error) {
	laid := make(chan struct{})
	edited := make(chan error)
	go func() {
		edited <- catchPanic(func() (err error) {
			images, err = editImages(ctx, c, snap, locator(c.Bundle, laid))
			return err
		})
	}()
	layErr := catchPanic(func() error { return layFiles(ctx, c, snap, undo) })
	close(laid)
	editErr := <-edited
	if images.deferred != nil {
		undo.push(func() error {
			images.deferred.Settle() // or the layer would be busy
			return nil
		})
	}
	if layErr != nil {
		return images, layErr
	}
	return images, editErr
}

func restoredResult(c container, snap store.Snapshot, mapped mapping, cgroup kernel.Cgroup) record.Result {
	result := c.result
	result.Restored = true
	result.Mapped = mapped.isUsed()
	result.Cgroup = string(cgroup)
	result.Duration = time.Since(c.began)
	result.Source = snap.Summary("")
	result.SourceWarmUp = snap.WarmUp
	result.Outcome = reason.Restored.Because("restored from snapshot %s of pod %s in %v",
		snap.ID, snap.Pod, result.Duration.Round(time.Millisecond))
	result.Outcome.Message += mapped.describe(snap)
	if waited := result.Waited.Round(time.Millisecond); waited > 0 {
		result.Outcome.Message += fmt.Sprintf(", after a wait of %v for the registry", waited)
	}
	return result
}
