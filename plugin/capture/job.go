package capture

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/criu/attributes"
	"github.com/rekindle-dev/rekindle/criu/blocked"
	"github.com/rekindle-dev/rekindle/criu/descriptor"
	"github.com/rekindle-dev/rekindle/criu/edit"
	"github.com/rekindle-dev/rekindle/criu/task"
	"github.com/rekindle-dev/rekindle/hooks"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/container/devices"
	"github.com/rekindle-dev/rekindle/plugin/container/files"
	"github.com/rekindle-dev/rekindle/plugin/container/kernel"
	"github.com/rekindle-dev/rekindle/plugin/container/record"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/match"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// longestQuiesce is how long a preCheckpoint may keep the node's other captures waiting. A slower
// one gives up its slot, and its container is later frozen beside theirs.
const longestQuiesce = 2 * time.Second

// Request asks for a snapshot of a running container.
type Request struct {
	Plan    record.Plan
	Result  record.Result
	Target  hooks.Target
	Started time.Time
	// LogPath is where containerd writes the container's log.
	LogPath string
	// Standing tells how the container stands now. It is called before the application is touched, and in the freeze.
	Standing func(frozen bool) match.Standing
	// Probed tells whether the standing's [match.Traffic.Probing] still holds.
	Probed func() bool
	// LongestFreeze is what the liveness probe or the grace period allows. Zero is no limit.
	LongestFreeze time.Duration
	// Held, if set, tells how much of that has gone on holding the pod's connections.
	Held func() time.Duration

	// Name and Automatic say what the snapshot is for. It may be for both.
	Name      string
	Automatic bool
	// KeptIn is set in their place for a pod that is being stopped.
	KeptIn *snapshot.StateRef
	// RequestID and WarmUp are recorded in the manifest.
	RequestID string
	WarmUp    time.Duration
}

// Job is one capture. Its steps are Check, Wait, Quiesce, Dump and Commit, in that order, and Thaw
// follows Dump. Close follows the last step that was tried.
type Job struct {
	node    *Capturer
	request Request
	dir     record.Dir
	// manifest says what the snapshot is for, which a step may narrow.
	manifest snapshot.Manifest
	// undo frees what the steps have taken, the last first.
	undo []func() error

	// Check sets these. standing and evidence are as of the last examination.
	bundle   record.Bundle
	layer    files.Layer
	baseline devices.Baseline
	freezer  kernel.Cgroup
	claim    *claim
	standing match.Standing
	evidence snapshot.Evidence

	// Wait sets these. root is a path to the container's root that outlasts the container.
	freeSlot func()
	draft    store.Draft
	root     string

	// Dump sets these. tokens are the pod's, by path.
	frozen     edit.Frozen
	tokens     map[string]string
	timers     []task.Aim
	attributes attributes.Set
	carried    descriptor.Carried
	pids       []int
	nextPID    uint32
	waiters    blocked.Waiters
	probes     probeWait
	froze      bool
	criuFailed bool

	// disturbed is set once the application has been asked to pause, and committed once that has paid off.
	disturbed, committed bool
}

// NewJob returns a job that has taken nothing yet.
func (c *Capturer) NewJob(request Request) *Job {
	p := request.Plan
	return &Job{node: c, request: request, dir: c.records.Container(p.ContainerID), manifest: snapshot.Manifest{
		Name: request.Name, Automatic: request.Automatic, Request: request.RequestID, KeptIn: request.KeptIn,
		Pod: p.Pod.Name, PodUID: p.Pod.UID, PodIPs: p.Pod.IPs, Hint: p.Hint,
		Workload: p.Facts.Workload, Outline: p.Facts.Outline, RestartedAt: fmt.Sprintf("%.64s", p.Request.RestartedAt),
		Baked: request.Automatic && p.Bakes(), StandIn: p.Facts.Bake,
		Container: p.Container, ContainerID: p.ContainerID, Image: p.Image,
		Started: request.Started, WarmUp: request.WarmUp,
		Settings: p.Settings, Lifecycle: p.Request.LifecycleName(),
		Fingerprint: request.Result.Fingerprint, Node: p.Node,
	}}
}

// Check refuses all that can be refused before the application notices.
func (j *Job) Check(ctx context.Context) (err error) {
	if err := j.checkMainThread(); err != nil {
		return err
	}
	j.bundle, err = j.dir.OpenBundle(j.request.Plan, j.request.Result.Runc, j.node.store)
	if err != nil {
		return err
	}
	// An obstacle in the spec is told even if a replica has a snapshot.
	if j.request.Result.Obstacle != nil {
		if err := j.examine(false); err != nil {
			return err
		}
	}
	if err := j.awaitClaim(ctx); err != nil {
		return err
	}
	if err := j.examine(false); err != nil {
		return err
	}
	j.layer, err = files.OpenLayer(j.bundle.Rootfs)
	if err != nil {
		return reason.Unsupported.Because("%v", err)
	}
	if j.request.Result.Facts.Equipped {
		j.baseline, err = j.dir.Baseline()
		if err != nil {
			return reason.Unsupported.Because("what came with the container's devices cannot be told from the rest: %v", err)
		}
	}
	j.freezer, err = kernel.ProcessOf(j.request.Target.PID).Freezer()
	if err != nil {
		return fmt.Errorf("find the container's freezer: %w", err)
	}
	return j.checkPresentSize()
}

// Wait waits for the node's other captures, and then does all that need not be done with the application paused.
func (j *Job) Wait(ctx context.Context) (err error) {
	if err := j.takeSlot(ctx); err != nil {
		return err
	}
	if err := j.node.store.MakeRoom(j.quota(), j.reserveRoom(), 0); err != nil {
		return err
	}
	j.draft, err = j.node.store.NewDraft()
	if err != nil {
		return err
	}
	j.undo = append(j.undo, j.draft.Discard)
	return j.holdRoot()
}

func (j *Job) takeSlot(ctx context.Context) error {
	// A drain stops many pods at once, and each has only its grace period.
	if j.keeps() {
		j.freeSlot = func() {}
		return nil
	}
	ctx, cancel := j.withTimeout(ctx)
	defer cancel()
	queued := time.Now()
	select {
	case j.node.slot <- struct{}{}:
	case <-ctx.Done():
		return fmt.Errorf("waiting for the node's other captures: %w", context.Cause(ctx))
	}
	j.freeSlot = sync.OnceFunc(func() { <-j.node.slot })
	j.undo = append(j.undo, func() error {
		j.freeSlot()
		return nil
	})

	// After a longer wait, the checks are cheaper than a pause that ends in a refusal.
	const staleAfter = time.Second
	if time.Since(queued) < staleAfter {
		return nil
	}
	if err := j.examine(false); err != nil {
		return err
	}
	return j.checkPresentSize()
}

// holdRoot keeps the container's files readable. Its libraries are read after the thaw, when it may have exited.
func (j *Job) holdRoot() error {
	// Without its namespace, a root loses the mounts below it.
	namespace, err := os.Open(fmt.Sprintf("/proc/%d/ns/mnt", j.request.Target.PID))
	if err != nil {
		return fmt.Errorf("open the container's mount namespace: %w", err)
	}
	j.undo = append(j.undo, namespace.Close)
	root, err := os.OpenFile(fmt.Sprintf("/proc/%d/root", j.request.Target.PID), unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return fmt.Errorf("open the container's root: %w", err)
	}
	j.undo = append(j.undo, root.Close)
	j.root = fmt.Sprintf("/proc/self/fd/%d", root.Fd())
	return nil
}

// Quiesce runs preCheckpoint, once the files that would release the application at once are gone. Then it sees to the GPU.
func (j *Job) Quiesce(ctx context.Context) error {
	ctx, cancel := j.withTimeout(ctx)
	defer cancel()
	slow := time.AfterFunc(longestQuiesce, j.freeSlot)
	defer slow.Stop()
	j.disturbed = true
	for _, path := range j.manifest.Settings.ActionFiles() {
		_, within, inMount, err := j.bundle.Mounts.LocateName(j.bundle.Rootfs, path)
		// A file of the image is no action's, and the source may need it.
		if err == nil && (inMount || j.layer.Changed(within)) {
			err = hooks.RemoveFile(j.request.Target, path)
		}
		if err != nil {
			return reason.PreCheckpointFailed.Because("%v", err)
		}
	}
	if err := j.manifest.Settings.Lifecycle.PreCheckpoint.Run(ctx, j.request.Target, hooks.Checkpointing); err != nil {
		return reason.PreCheckpointFailed.Because("preCheckpoint did not succeed within checkpointTimeoutSeconds: %v; "+
			"check that the application handles it", err)
	}
	return asUnsupported(j.releaseGPU(ctx))
}

// Yield lets the node's other captures go ahead, beside this one.
func (j *Job) Yield() { j.freeSlot() }

func (j *Job) withTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	timeout := j.manifest.Settings.CheckpointTimeout()
	return context.WithTimeoutCause(ctx, timeout, fmt.Errorf("checkpointTimeoutSeconds (%v) ran out", timeout))
}

// Close frees what the job holds. A job that was called off, as for a pod's deletion, says nothing
// about the next one, and so does not count as a failure.
func (j *Job) Close(calledOff bool) error {
	var errs []error
	if !j.keeps() && (j.committed || j.disturbed && !calledOff) {
		errs = append(errs, j.countTry())
	}
	for _, undo := range slices.Backward(j.undo) {
		errs = append(errs, undo())
	}
	j.undo = nil
	return errors.Join(errs...)
}
