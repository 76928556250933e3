package restore

import (
	"errors"
	"path/filepath"
	"syscall"

	"github.com/rekindle-dev/rekindle/criu"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// checkTries keeps a pod from failing on one snapshot for ever. A pod that must not start cold keeps trying.
func (c *creation) checkTries(snapshot store.Snapshot) error {
	if c.plan.Insists() {
		return nil
	}
	return snapshot.CheckPod(c.plan.Pod.UID)
}

// circumstances are what happened around an attempt that failed.
type circumstances struct{ timedOut, outOfMemory bool }

// blame holds a failure against the snapshot, unless it lies with this pod. If the record cannot be
// written, as on a full disk, the next pod finds out for itself.
func (r *restoration) blame(err error, around circumstances) error {
	switch snapshot.ProblemOf(err) {
	case snapshot.Damaged, snapshot.Unreadable:
		_ = r.snapshot.Strike(r.plan.Pod.UID, err)
		return err
	case snapshot.Differs:
		_ = r.snapshot.MarkOutdated()
		return err
	}
	outcome := reason.Of(err, reason.RestoreFailed)
	switch outcome.Reason {
	case reason.RestoreFailed, reason.PostRestoreFailed:
		if r.isPodsOwn(err, around) {
			_ = r.snapshot.Excuse(r.plan.Pod.UID, outcome)
		} else {
			_ = r.snapshot.Strike(r.plan.Pod.UID, outcome)
		}
		log := filepath.Join(string(r.checkout.Dir()), criu.RestoreLog)
		return r.store.KeepLog(log, r.plan.ContainerID, err)
	}
	return err
}

// isPodsOwn reports whether a failure says nothing about the snapshot, in however many pods it recurs.
func (r *restoration) isPodsOwn(err error, around circumstances) bool {
	if around.outOfMemory {
		return true
	}
	if around.timedOut {
		return r.plan.Settings.RestoreTimeout() < r.snapshot.Settings.RestoreTimeout()
	}
	if _, ok := errors.AsType[criu.EnvironmentError](err); ok {
		return true
	}
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) || errors.Is(err, syscall.ENOMEM)
}
