package restore

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/rekindle-dev/rekindle/criu"
	"github.com/rekindle-dev/rekindle/criu/edit"
	"github.com/rekindle-dev/rekindle/hooks"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/container/kernel"
	"github.com/rekindle-dev/rekindle/plugin/container/record"
	"github.com/rekindle-dev/rekindle/plugin/container/runc"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// spoiltError means that a failed restore could not be undone. A cold start would run among the
// snapshot's files, so the start fails, and kubelet makes a fresh container.
type spoiltError struct{ error }

func (e spoiltError) Unwrap() error { return e.error }

// restoration is one attempt to restore a snapshot.
type restoration struct {
	*creation
	snapshot store.Snapshot
	cgroups  []kernel.Hierarchy
	// premounted go with the checkout's work directory.
	premounted []criu.ExternalMount
	// deferred is nil if all patches are in the images.
	deferred *edit.Deferred
	undo     []func() error
}

func (r *restoration) onFailure(undo func() error) { r.undo = append(r.undo, undo) }

// attempt restores the snapshot, or else leaves the container as it found it.
func (c *creation) attempt(snapshot store.Snapshot) error {
	if err := c.checkTries(snapshot); err != nil {
		c.failed = false // as after a quarantine
		return err
	}
	cgroups, err := kernel.PredictCgroups(kernel.SandboxOf(c.Spec), c.plan.SandboxID, c.plan.ContainerID)
	if err != nil {
		return fmt.Errorf("find the container's cgroups: %w", err)
	}
	end, err := c.state.BeginAttempt(c.plan, record.Attempt{Snapshot: snapshot.ID, Runc: c.result.Runc, Cgroups: cgroupDirs(cgroups)})
	if err != nil {
		return err
	}
	defer func() { _ = end() }() // a record that stays costs one cold start
	timeout := c.plan.Settings.RestoreTimeout()
	late := fmt.Errorf("restoreTimeoutSeconds (%v) ran out", timeout)
	ctx, cancel := context.WithDeadlineCause(context.Background(), c.began.Add(timeout), late)
	defer cancel()

	r := &restoration{creation: c, snapshot: snapshot, cgroups: cgroups}
	earlierKills := kernel.OOMKills()
	err = survive(func() error { return r.restore(ctx) })
	if err == nil {
		return nil // the daemon tidies up, so that the start does not wait for that
	}
	around := circumstances{timedOut: ctx.Err() != nil, outOfMemory: kernel.OOMKills() > earlierKills}
	var undone error
	for _, undo := range slices.Backward(r.undo) {
		undone = errors.Join(undone, survive(undo))
	}
	if around.timedOut && c.result.Waited > timeout/4 {
		err = reason.FetchTooSlow.Because("the download left too little of restoreTimeoutSeconds: %v; "+
			"`rekindle prefetch` spares the wait", err)
	}
	err = r.blame(err, around)
	_ = c.checkout.Empty() // goes with the container at the latest
	if undone != nil {
		return spoiltError{fmt.Errorf("%w; and it could not be undone: %w", err, undone)}
	}
	r.tellFailure()
	return err
}

func (r *restoration) restore(ctx context.Context) error {
	mapped := mapsMemory(r.snapshot.Settings.Memory, r.plan.Settings.Memory)
	if err := r.checkout.Fill(r.snapshot, mapped); err != nil {
		return err
	}
	if err := r.makeReady(ctx); err != nil {
		return err
	}
	streams, err := r.openStreams()
	if err != nil {
		return err
	}
	defer streams.close()

	pid, err := r.runCRIU(ctx, streams.consoleSocket())
	if err != nil {
		return err
	}
	if r.deferred != nil {
		if err := r.deferred.Apply(ctx, pid); err != nil {
			return err
		}
	}
	if err := r.release(ctx, pid); err != nil {
		return err
	}

	r.result.Duration, r.result.Source, r.result.SourceWarmUp = time.Since(r.began), r.snapshot.Summary(""), r.snapshot.WarmUp
	r.result.Outcome = reason.Restored.Because("restored from snapshot %s of pod %s in %v",
		r.snapshot.ID, r.snapshot.Pod, r.result.Duration.Round(time.Millisecond))
	if mapped && r.snapshot.MappedBytes >= 1<<20 {
		r.result.Outcome.Message += fmt.Sprintf(", with %d MiB mapped", r.snapshot.MappedBytes>>20)
	}
	if waited := r.result.Waited.Round(time.Millisecond); waited > 0 {
		r.result.Outcome.Message += fmt.Sprintf(", after a wait of %v for the registry", waited)
	}
	if err := r.dir.WriteResult(r.result); err != nil {
		return err
	}
	return streams.handOver()
}

func (r *restoration) runCRIU(ctx context.Context, consoleSocket string) (int, error) {
	config := criu.Config{Mounts: append(r.cgroupView(), r.premounted...), LeaveStopped: r.deferred != nil}
	if err := config.Write(r.dir.CRIUConfig()); err != nil {
		return 0, err
	}
	r.onFailure(r.removeBoundSockets)
	r.onFailure(r.endProcess)
	go hastenBreakpoint()
	defer hastenMigration()()
	return r.result.Runc.Restore(ctx, runc.RestoreOptions{
		ImageDir: r.checkout.Dir().Images(), WorkDir: string(r.checkout.Dir()), PIDFile: r.call.PIDFile,
		ConsoleSocket: consoleSocket, ProcessLabel: r.Spec.Process.SelinuxLabel, MountLabel: r.Spec.Linux.MountLabel,
	})
}

// mapsMemory lets a pod that restores by name ask for less mapping than its source did, never for more.
func mapsMemory(source, own settings.Memory) bool {
	return own != settings.MemoryCopy && (source != settings.MemoryMap || own == settings.MemoryMap)
}

// release runs postRestore, and then holds the container still until start. Otherwise one that is
// done at once would end before containerd has started it, and lose its exit code.
func (r *restoration) release(ctx context.Context, pid int) error {
	group, err := kernel.ProcessOf(pid).Freezer()
	if err != nil {
		return exited(err)
	}
	r.result.Cgroup = string(group)
	if score := r.Spec.Process.OOMScoreAdj; score != nil {
		if err := group.SetOOMScore(pid, *score); err != nil {
			return exited(err)
		}
	}
	if err := r.runPostRestore(ctx, pid); err != nil {
		return err
	}
	if err := group.Freeze(); err != nil {
		return err
	}
	if !slices.Contains(group.PIDs(), pid) {
		return exited(os.ErrProcessDone)
	}
	return nil
}

func (r *restoration) runPostRestore(ctx context.Context, pid int) error {
	if r.plan.Facts.Bake {
		return nil // it would begin real work, and be deleted in the middle of it
	}
	target := r.plan.Target(pid, r.Spec.Process.User, r.result.Runc)
	for _, action := range r.snapshot.Settings.RestoreActions() {
		err := action.Run(ctx, target, hooks.Restored)
		if errors.Is(err, os.ErrProcessDone) {
			return exited(err)
		}
		if err != nil {
			return reason.PostRestoreFailed.Because("postRestore did not succeed within restoreTimeoutSeconds: %v; "+
				"check that the application handles it", err)
		}
	}
	return nil
}

func exited(err error) error {
	if errors.Is(err, os.ErrProcessDone) || errors.Is(err, os.ErrNotExist) {
		return reason.RestoreFailed.Because("the process exited right after its restore; " +
			"check how it bears closed connections, and its postRestore")
	}
	return err
}

func (r *restoration) endProcess() error {
	err := r.result.Runc.Destroy(cgroupDirs(r.cgroups))
	if removed := os.Remove(r.call.PIDFile); !errors.Is(removed, os.ErrNotExist) {
		err = errors.Join(err, removed)
	}
	// What runc and the clone printed would be taken for the cold start's output.
	saveOutput(filepath.Join(string(r.checkout.Dir()), criu.RestoreLog))
	return errors.Join(err, r.removeStaleFiles())
}
