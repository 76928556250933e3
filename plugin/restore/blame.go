package restore

import (
	"errors"
	"syscall"

	"github.com/rekindle-dev/rekindle/criu"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// declined means that this container cannot take the snapshot. It is no failure of the snapshot, nor of the pod.
type declined struct{ error }

func (d declined) Unwrap() error { return d.error }

func isDeclined(err error) bool {
	_, ok := errors.AsType[declined](err)
	return ok
}

// circumstances are what happened around an attempt that failed.
type circumstances struct{ timedOut, outOfMemory bool }

// blame holds a failure against the snapshot or the pod, and returns it as the user is to hear of it.
// If the record cannot be written, as on a full disk, the next pod finds out for itself.
func blame(c container, snap store.Snapshot, err error, around circumstances) error {
	if around.timedOut && c.result.Waited > c.plan.Settings.RestoreTimeout()/4 {
		return declined{reason.FetchTooSlow.Because(
			"the download left too little of restoreTimeoutSeconds: %v; `rekindle prefetch` spares the wait", err)}
	}
	if isDeclined(err) {
		return err
	}
	switch snapshot.ProblemOf(err) {
	case snapshot.Differs:
		_ = snap.MarkOutdated()
		return err
	case snapshot.Damaged, snapshot.Unreadable:
		_ = snap.Strike(c.plan.Pod.UID, err)
		return err
	}
	if isPodsOwn(c, snap, err, around) {
		_ = snap.Excuse(c.plan.Pod.UID, err)
	} else {
		_ = snap.Strike(c.plan.Pod.UID, err)
	}
	return c.store.KeepLog(restoreLog(c.checkout), c.plan.ContainerID, err)
}

// isPodsOwn reports whether a failure says nothing about the snapshot, in however many pods it recurs.
func isPodsOwn(c container, snap store.Snapshot, err error, around circumstances) bool {
	if around.outOfMemory || snap.Is(snapshot.Kept) {
		return true
	}
	if around.timedOut {
		return c.plan.Settings.RestoreTimeout() < snap.Settings.RestoreTimeout()
	}
	_, environment := errors.AsType[criu.EnvironmentError](err)
	return environment || errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) || errors.Is(err, syscall.ENOMEM)
}
