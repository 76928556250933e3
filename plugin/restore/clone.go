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
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// makeClone turns the container into a clone of the snapshot, which stays frozen until its start.
// A step that changes the container pushes its undo.
func makeClone(ctx context.Context, c container, snap store.Snapshot, hierarchies []kernel.Hierarchy, undo *undoStack) error {
	if err := checkAfterBoot(c, snap); err != nil {
		return err
	}
	mapped := chooseMapping(c, snap)
	console, err := openConsole(c.call.ConsoleSocket)
	if err != nil {
		return err
	}
	defer console.close()
	pid, err := bringBack(ctx, c, snap, mapped, hierarchies, console.socket, undo)
	if err != nil {
		return err
	}
	cgroup, err := adopt(pid, c.Spec.Process.OOMScoreAdj)
	if err != nil {
		return err
	}
	if err := adoptGPUs(ctx, c, snap.GPU); err != nil {
		return err
	}
	actions := snap.Settings.RestoreActions()
	if slices.ContainsFunc(actions, func(a hooks.Action) bool { return a.Signal != nil }) {
		blocked.AwaitRunning(cgroup.AllPIDs())
	}
	// The only copy of a pod's state is not given up for a hook.
	untold := runPostRestore(ctx, c, actions, pid)
	if untold != nil && (!snap.Is(snapshot.Kept) || errors.Is(untold, errExited)) {
		return untold
	}
	c.result.Waiters = lookAtWaiters(cgroup, len(actions) > 0 || snap.GPU != nil)
	if err := freezeUntilStart(cgroup, pid); err != nil {
		return err
	}
	result := restoredResult(c, snap, mapped, cgroup)
	if untold != nil {
		result.Outcome.Message += fmt.Sprintf(". It runs on, although %v", untold)
	}
	if err := c.dir.WriteResult(result); err != nil {
		return err
	}
	logOrigin(c, snap)
	return console.handOver()
}

// checkAfterBoot waits for the check no longer than a cold start would take, unless the pod has asked for just that snapshot.
func checkAfterBoot(c container, snap store.Snapshot) error {
	limit := time.Until(c.began.Add(c.plan.Settings.RestoreTimeout() * 3 / 4))
	if c.plan.Request.RestoreFrom == nil && !c.plan.Insists() && !snap.Is(snapshot.Kept) {
		limit = min(limit, max(snap.WarmUp, time.Second))
	}
	err := snap.CheckAfterBoot(limit)
	if errors.Is(err, store.ErrCheckTooSlow) {
		return declined{reason.CheckTooSlow.Because("snapshot %s has not been checked since the node's boot, and that would take "+
			"over %v; the check goes on for the next pod", snap.ID, limit.Round(100*time.Millisecond))}
	}
	return err
}

// bringBack returns the PID of init once the processes run. The images are edited while the files are laid in and runc starts.
func bringBack(
	ctx context.Context, c container, snap store.Snapshot, mapped mapping, hierarchies []kernel.Hierarchy, consoleSocket string,
	undo *undoStack,
) (int, error) {
	dir := c.checkout.Dir().Images()
	linkImages, err := c.checkout.Fill(snap, mapped.isUsed())
	if err != nil {
		return 0, err
	}
	linked := inBackground(func() (appArmor, error) {
		if err := linkImages(); err != nil {
			return appArmor{}, err
		}
		return fitAppArmor(c.Spec, dir)
	})
	laid := make(chan struct{})
	var own equipment // set before laid is closed
	runHooks := func() (err error) {
		own, err = equip(ctx, c, hierarchies, undo)
		return err
	}
	edited := inBackground(func() (editedImages, error) {
		profile, err := linked()
		if err == nil {
			err = mapped.Narrow(dir)
		}
		if err != nil {
			return editedImages{}, err
		}
		if c.result.Facts.Equipped {
			<-laid
			if err := own.fitTo(c, snap); err != nil {
				return editedImages{}, err
			}
		}
		return editImages(ctx, c, snap, profile, locator(c.Bundle, laid))
	})
	err = catchPanic(func() error { return layFiles(ctx, c, snap, runHooks, undo) })
	close(laid)
	undo.push(func() error {
		if images, _ := edited(); images.deferred != nil {
			images.deferred.Settle() // or the layer would be busy
		}
		return nil
	})
	if err != nil {
		return 0, err
	}
	profile, err := linked()
	if err != nil {
		return 0, err
	}
	if err := claimIPC(c.Spec, dir, undo); err != nil {
		return 0, err
	}
	preparePipes(c.Spec.Process.User)
	launched, err := newLaunch(ctx, c, profile, hierarchies, consoleSocket, undo)
	if err != nil {
		return 0, err
	}
	defer launched.end()
	images, err := edited()
	if err != nil {
		return 0, err
	}
	images.mounts = append(images.mounts, own.mounts...)
	if err := prepareGuard(c, mapped, &images.notes, undo); err != nil {
		return 0, err
	}
	if snap.Is(snapshot.Kept) {
		images.notes.HoldBack() // so that a failure of CRIU spends nothing
	}
	unfinished, err := edit.Park(dir, images.notes)
	if err != nil {
		return 0, err
	}
	if err := edit.AdvanceClocks(dir, images.notes); err != nil {
		return 0, err
	}
	if !unfinished.Parks() {
		if err := spend(c, snap); err != nil {
			return 0, err
		}
	}
	pid, err := launched.proceed(ctx, images)
	if err != nil {
		return 0, err
	}
	return pid, unfinished.Finish(ctx, pid, func() error { return spend(c, snap) })
}

func restoredResult(c container, snap store.Snapshot, mapped mapping, cgroup kernel.Cgroup) record.Result {
	result := c.result
	result.Restored = true
	result.Resumed = snap.Is(snapshot.Kept)
	result.Mapped = mapped.isUsed()
	result.Cgroup = string(cgroup)
	result.Duration = time.Since(c.began)
	result.Source = snap.Summary("")
	result.SourceWarmUp = snap.WarmUp
	result.Outcome = reason.Restored.Because("restored from snapshot %s of pod %s in %v",
		snap.ID, snap.Pod, result.Duration.Round(time.Millisecond))
	if result.Resumed {
		result.Outcome = reason.Restored.Because("it goes on from the state that pod %s left at %s, in snapshot %s",
			snap.Pod, snap.Created.UTC().Format(time.RFC3339), snap.ID)
	}
	result.Outcome.Message += mapped.describe(snap)
	if waited := result.Waited.Round(time.Millisecond); waited > 0 {
		result.Outcome.Message += fmt.Sprintf(", after a wait of %v for the registry", waited)
	}
	return result
}
