// Package restore is the runtime plugin's work: it turns the shim's create into a restore, and
// leaves the container ready for a cold start when that fails.
//
// Two functions list the steps: [tryRestore] those up to the choice of a snapshot, and [makeClone] the rest.
package restore

import (
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/config"
	"github.com/rekindle-dev/rekindle/plugin/container/kernel"
	"github.com/rekindle-dev/rekindle/plugin/container/network"
	"github.com/rekindle-dev/rekindle/plugin/container/record"
	"github.com/rekindle-dev/rekindle/plugin/container/runc"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// container is what is known of the container that is being created. The steps after prepare get a
// copy, and return what they have found out.
type container struct {
	began    time.Time
	call     runc.Call
	state    record.Root
	dir      record.Dir
	store    store.Store
	checkout store.Checkout
	plan     record.Plan

	record.Bundle
	names  kernel.HostNames
	result record.Result
	// resumed is as in [match.Container].
	resumed []snapshot.PodVolume
}

// failure means that a restore was due and did not come about, so that onRestoreFailure applies.
type failure struct {
	error
	// dirty means that it could not be undone. A cold start would run among the snapshot's files,
	// so the start fails, and kubelet makes a fresh container.
	dirty bool
}

func (f failure) Unwrap() error { return f.error }

// Create handles the shim's create. Unless it restored the container or returns an error, the
// caller passes the call on to the real runtime.
func Create(cfg config.Config, call runc.Call) (restored bool, err error) {
	c := container{began: time.Now(), call: call, state: record.Root(cfg.StateDir), store: store.Store(cfg.StoreDir)}
	c.dir = c.state.Container(call.ID)
	c.checkout = c.store.Checkout(call.ID)
	c.result.Runc = runc.Container{Runtime: cfg.Runtime, Globals: call.Globals, CRIU: cfg.CRIU, ID: call.ID, Bundle: call.Bundle}
	c.plan, err = c.dir.AwaitPlan()
	if errors.Is(err, fs.ErrNotExist) {
		return false, checkUnplanned(c.result.Runc)
	}
	if err != nil {
		return false, fallBack(c, err)
	}
	if cfg.Disabled && c.plan.Refusal == nil {
		c.plan.Refusal = new(record.DisabledOnNode()) // so that the node's switch needs no working daemon
	}
	if err := catchPanic(func() error { return tryRestore(&c) }); err != nil {
		return false, fallBack(c, err)
	}
	return true, nil
}

// tryRestore returns nil once the container is restored and that is on record.
func tryRestore(c *container) (err error) {
	if !c.plan.Prepared() {
		return reason.NotRequested.Because("the container is not selected")
	}
	unprepared := catchPanic(func() error { return prepare(c) })
	if unprepared != nil {
		c.result.Obstacle = new(reason.Of(unprepared, reason.NotPrepared))
		c.result.KeepObstacle = c.result.Obstacle
		unprepared = *c.result.Obstacle
	}
	if c.plan.Keeps() && !c.state.Begun(c.plan) {
		c.result.Unresumed, err = tryResume(c, unprepared)
		if c.result.Unresumed == nil {
			return err
		}
		c.result.Snapshot = ""
	}
	if unprepared != nil {
		return unprepared
	}
	if c.plan.Keeps() && c.plan.Unselected() {
		return reason.NotRequested.Because("the container is not selected")
	}
	if err := checkLastAttempt(*c); err != nil {
		c.result.Miss = snapshot.Failed
		return failure{error: err}
	}
	snap, waited, err := findSnapshot(*c)
	c.result.Waited = waited
	if err != nil && c.plan.Request.RestoreFrom != nil {
		return failure{error: err}
	}
	if err != nil {
		return err
	}
	c.result.Snapshot = snap.ID
	// A pod does not fail on one snapshot for ever, unless it must not start cold.
	if err := snap.CheckPod(c.plan.Pod.UID); err != nil && !c.plan.Insists() {
		return err
	}
	return attempt(*c, snap)
}

// fallBack records why the container is not restored. It returns an error if it must not start cold either.
func fallBack(c container, cause error) error {
	result := c.result
	result.Outcome = reason.Of(cause, reason.RestoreFailed)
	if problem := snapshot.ProblemOf(cause); problem != "" {
		result.Miss = problem
	} else if result.Snapshot != "" && !isDeclined(cause) {
		result.Miss = snapshot.Failed
	}
	failed, isFailure := errors.AsType[failure](cause)
	result.Refused = isFailure && (failed.dirty || c.plan.Settings.OnRestoreFailure == settings.Fail)
	// After a bug too, it is not known that no state waits.
	result.Refused = result.Refused || c.plan.Keeps() && !c.state.Begun(c.plan) && result.Unresumed == nil
	if gone, ok := errors.AsType[lost](cause); ok {
		result.Unresumed = new(gone.outcome())
		result.Outcome = *result.Unresumed
	} else if result.Unresumed != nil && result.Outcome.Reason == reason.NotRequested {
		result.Outcome = *result.Unresumed
	}
	capturedUnasked := c.plan.Request.Mode == settings.ModeAuto && !c.plan.Unselected() || c.plan.Facts.Bake
	if !result.Refused && result.Fingerprint != nil && capturedUnasked {
		namespace, _ := kernel.NamespaceOf(c.Spec, specs.NetworkNamespace)
		// Without the record of a watch, the daemon takes the container's traffic to be unknown.
		_ = catchPanic(func() error { return network.Begin(string(c.dir), string(namespace), c.call.ID) })
	}
	_ = c.dir.WriteResult(result) // a cold start matters more than its record
	if result.Refused {
		return fmt.Errorf("rekindle: %s: %w", result.Outcome.Reason, cause)
	}
	return nil
}

// catchPanic turns a panic into an error, so that a bug here costs the restore and not the pod.
func catchPanic(run func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("a bug in Rekindle, please report it: %v", p)
		}
	}()
	return run()
}
