// Package restore is the runtime plugin's work: it turns the shim's create into a restore, and
// leaves the container ready for a cold start when that fails.
package restore

import (
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/config"
	"github.com/rekindle-dev/rekindle/plugin/container/kernel"
	"github.com/rekindle-dev/rekindle/plugin/container/record"
	"github.com/rekindle-dev/rekindle/plugin/container/runc"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/match"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// creation is one call of create.
type creation struct {
	call     runc.Call
	state    record.Root
	dir      record.Dir
	store    store.Store
	checkout store.Checkout
	plan     record.Plan
	record.Bundle

	began  time.Time
	result record.Result
	// failed is set once a restore was due and did not come about.
	failed bool
}

// Create handles the shim's create. Unless it restored the container or returns an error, the
// caller passes the call on to the real runtime.
func Create(cfg config.Config, call runc.Call) (restored bool, err error) {
	c := &creation{call: call, state: record.Root(cfg.StateDir), store: store.Store(cfg.StoreDir), began: time.Now()}
	c.dir, c.checkout = c.state.Container(call.ID), c.store.Checkout(call.ID)
	if c.plan, err = c.dir.Plan(); errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if cfg.Disabled && c.plan.Refusal == nil {
		c.plan.Refusal = new(record.DisabledOnNode()) // which so needs no working daemon
	}
	c.result.Runc = runc.Container{Runtime: cfg.Runtime, Globals: call.Globals, CRIU: cfg.CRIU, ID: call.ID, Bundle: call.Bundle}
	if err == nil {
		err = survive(c.run)
	}
	if err == nil {
		return true, nil
	}

	c.result.Outcome, c.result.Cgroup = reason.Of(err, reason.RestoreFailed), ""
	if problem := snapshot.ProblemOf(err); problem != "" {
		c.result.Miss = problem
	} else if c.result.Snapshot != "" {
		c.result.Miss = snapshot.Failed
	}
	_, spoilt := errors.AsType[spoiltError](err)
	c.result.Refused = spoilt || (c.failed && c.plan.Settings.OnRestoreFailure == settings.Fail)
	forReplicas := c.plan.Request.Mode == settings.ModeAuto || c.plan.Facts.Bake
	if !c.result.Refused && c.result.Fingerprint != nil && forReplicas {
		c.watchNetwork()
	}
	_ = c.dir.WriteResult(c.result) // a cold start matters more than its record
	if c.result.Refused {
		return false, fmt.Errorf("rekindle: %s: %w", c.result.Outcome.Reason, err)
	}
	return false, nil
}

// survive turns a panic into an error, so that a bug here costs the restore and not the pod.
func survive(run func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("a bug in Rekindle, please report it: %v", p)
		}
	}()
	return run()
}

// run returns nil once the container is restored and that is on record.
func (c *creation) run() error {
	if !c.plan.Prepared() {
		return reason.NotRequested.Because("the container is not selected")
	}
	if err := c.prepare(); err != nil {
		c.result.Obstacle = new(reason.Of(err, reason.NotPrepared))
		return *c.result.Obstacle
	}
	if attempt, interrupted, ok := CleanUpAbandoned(c.state, c.plan); ok {
		c.failed = true
		c.result.Miss = snapshot.Failed
		if snap, err := c.store.Get(attempt.Snapshot); err == nil {
			_ = snap.Excuse(c.plan.Pod.UID, interrupted) // without the record, the pod tries once more
		}
		return errors.Join(interrupted, c.state.ForgetAttempt(c.plan))
	}
	snapshot, err := c.find()
	if err != nil {
		return err
	}
	c.failed, c.result.Snapshot = true, snapshot.ID
	return c.attempt(snapshot)
}

func (c *creation) find() (store.Snapshot, error) {
	snapshot, err := c.findAllowed()
	c.failed = err != nil && c.plan.Request.RestoreFrom != nil
	return snapshot, err
}

// findAllowed looks for the kinds of snapshot that the pod asks for and the rules let it have.
func (c *creation) findAllowed() (store.Snapshot, error) {
	request := c.plan.Request
	if request.RestoreFrom != nil {
		if obstacle := c.judge(match.Use{}); obstacle != nil {
			return store.Snapshot{}, *obstacle
		}
	}
	if request.Mode == settings.ModeAuto {
		obstacle := c.judge(match.Use{Automatic: true})
		if obstacle != nil && request.RestoreFrom == nil {
			return store.Snapshot{}, *obstacle
		}
		if obstacle != nil {
			request.Mode = settings.ModeManual
		}
	}
	return c.findAnywhere(request)
}

// Start handles the shim's start. Unless it reports the container as restored, the caller passes
// the call on to the real runtime.
func Start(cfg config.Config, call runc.Call) (restored bool, err error) {
	result, err := record.Root(cfg.StateDir).Container(call.ID).Result()
	if err != nil || !result.Restored() {
		return false, nil
	}
	return true, kernel.Cgroup(result.Cgroup).Thaw()
}
