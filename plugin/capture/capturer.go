// Package capture takes snapshots of running containers. Whatever happens, the source runs on.
package capture

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/rekindle-dev/rekindle/criu/edit"
	"github.com/rekindle-dev/rekindle/hooks"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/container/files"
	"github.com/rekindle-dev/rekindle/plugin/container/record"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/match"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// Capturer captures a node's containers, one at a time.
type Capturer struct {
	state record.Root
	store store.Store
	quota store.Quota
	// turn is held from a freeze to its commit.
	turn chan struct{}

	mu       sync.Mutex
	inFlight map[claim]string // the pod's name
	failures map[claim]failures
	// bytesPerSecond is how fast this node has dumped.
	bytesPerSecond float64
}

// New returns a capturer. It captures nothing before [Capturer.Recover] has run.
func New(state record.Root, snapshots store.Store, quota store.Quota) *Capturer {
	c := &Capturer{
		state: state, store: snapshots, quota: quota, turn: make(chan struct{}, 1),
		inFlight: map[claim]string{}, failures: map[claim]failures{}, bytesPerSecond: assumedBytesPerSecond,
	}
	c.turn <- struct{}{}
	return c
}

// Request asks for a snapshot of a running container.
type Request struct {
	Plan    record.Plan
	Result  record.Result
	Target  hooks.Target
	Started time.Time
	// Standing tells how the container stands now. It is called before the application is touched, and in the freeze.
	Standing func(frozen bool) match.Standing
	// LongestFreeze is what the liveness probe allows. Zero is no limit.
	LongestFreeze time.Duration
	// Silent, if set, tells how much of that has gone on holding the pod's connections.
	Silent func() time.Duration

	// Name and Automatic say what the snapshot is for. It may be for both.
	Name      string
	Automatic bool
	// RequestID and WarmUp are recorded in the manifest.
	RequestID string
	WarmUp    time.Duration
	// Begun is called before the application is touched, and Thawed once it is dumped and runs
	// again. An error from Begun calls the capture off.
	Begun  func() error
	Thawed func(freeze time.Duration)
}

// Capture takes the snapshot, unless it is not needed. An error is a [reason.Outcome] or wraps one.
func (c *Capturer) Capture(ctx context.Context, req Request) (store.Snapshot, error) {
	j := &job{Capturer: c, Request: req, dir: c.state.Container(req.Plan.ContainerID)}
	if err := j.open(); err != nil {
		return store.Snapshot{}, reason.Of(err, reason.CaptureFailed)
	}
	release, err := j.claim()
	if err != nil {
		return store.Snapshot{}, err
	}
	j.Automatic, j.Name = j.manifest.Automatic, j.manifest.Name
	timeout := req.Plan.Settings.CheckpointTimeout()
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("checkpointTimeoutSeconds (%v) ran out", timeout))
	defer cancel()
	snapshot, err := j.run(ctx)
	if err == nil {
		release(nil)
		return snapshot, nil
	}
	release(errors.Join(err, ctx.Err()))
	return snapshot, reason.Of(asUnsupported(err), reason.CaptureFailed)
}

// job is one capture.
type job struct {
	*Capturer
	Request
	record.Bundle
	dir      record.Dir
	layer    files.Layer
	draft    store.Draft
	manifest snapshot.Manifest
	root     *os.File
	frozen   edit.Frozen
	// standing and evidence are as of the last examination.
	standing match.Standing
	evidence snapshot.Evidence
	// tokens are the pod's as of the freeze, by path.
	tokens map[string]string
	// size is an estimate of what the freeze writes.
	size int64
	// disturbed is set once the application has been asked to pause, or frozen.
	disturbed bool
}

func (j *job) run(ctx context.Context) (snapshot store.Snapshot, err error) {
	if err := j.examine(false); err != nil {
		return snapshot, err
	}
	if err := j.checkFeasible(); err != nil {
		return snapshot, err
	}
	if err := j.Begun(); err != nil {
		return snapshot, err
	}
	j.disturbed = true
	if err := j.quiesce(ctx); err != nil {
		return snapshot, err
	}

	select {
	case j.turn <- struct{}{}:
		defer func() { <-j.turn }()
	case <-ctx.Done():
		return snapshot, fmt.Errorf("waiting for the node's other captures: %w", context.Cause(ctx))
	}
	if err := j.store.MakeRoom(j.quota, j.size, 0); err != nil {
		return snapshot, err
	}
	if j.draft, err = j.store.NewDraft(); err != nil {
		return snapshot, err
	}
	defer func() { err = errors.Join(err, j.draft.Discard()) }()
	releaseRoot, err := j.holdRoot()
	if err != nil {
		return snapshot, err
	}
	defer releaseRoot()
	freeze, err := j.whileFrozen(j.dump)
	if err != nil {
		return snapshot, err
	}
	j.learnSpeed(j.size, freeze)
	j.Thawed(freeze)
	return j.commit()
}

// quiesce runs preCheckpoint, once the files that would release the application at once are gone.
func (j *job) quiesce(ctx context.Context) error {
	for _, path := range j.Plan.Settings.ActionFiles() {
		_, within, inMount, err := j.Mounts.LocateName(j.Rootfs, path)
		// A file of the image is no action's, and the source may need it.
		if err == nil && (inMount || j.layer.Changed(within)) {
			err = hooks.RemoveFile(j.Target, path)
		}
		if err != nil {
			return reason.PreCheckpointFailed.Because("%v", err)
		}
	}
	if err := j.Plan.Settings.Lifecycle.PreCheckpoint.Run(ctx, j.Target, hooks.Checkpointing); err != nil {
		return reason.PreCheckpointFailed.Because("preCheckpoint did not succeed within checkpointTimeoutSeconds: %v; check that the application handles it", err)
	}
	return nil
}
