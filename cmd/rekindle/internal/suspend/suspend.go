// Package suspend takes workloads to zero and back, stage by stage. All its state is on the
// workloads, so that a run which is cut off can simply be repeated.
package suspend

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/kube"
	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/snapshot"
	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/workload"
)

// Options lift the checks of a suspend.
type Options struct{ AllowCold, IgnoreAutoscalers bool }

// ErrUnchanged is part of the error of a run that has scaled nothing.
var ErrUnchanged = errors.New("no workload was changed")

// Suspend takes the stages to zero in their order.
func Suspend(ctx context.Context, c *kube.Cluster, stages Stages, options Options) error {
	return suspend(ctx, c, stages, options, false)
}

func suspend(ctx context.Context, c *kube.Cluster, stages Stages, options Options, quiesced bool) error {
	snapshots, err := prepare(ctx, c, stages, options)
	if err != nil {
		return errors.Join(err, ErrUnchanged)
	}
	for i, stage := range stages {
		if err := runStage(i, stage, func(ref workload.Ref) error {
			if err := toZero(ctx, c, ref, Record{Snapshots: snapshots[ref], Quiesced: quiesced}); err != nil {
				return err
			}
			return await(ctx, c, ref, awaitedAtZero)
		}); err != nil {
			return err
		}
	}
	return nil
}

// prepare does all that may rule a suspend out. It takes every snapshot while all stages still run,
// because a pod may not be warm without the others.
func prepare(ctx context.Context, c *kube.Cluster, stages Stages, options Options) (map[workload.Ref][]snapshot.Stored, error) {
	all, err := load(ctx, c, stages)
	if err != nil {
		return nil, err
	}
	scaled := map[string]map[workload.Ref]string{} // by namespace
	var refusals error
	for _, w := range all {
		if scaled[w.Namespace] == nil && !options.IgnoreAutoscalers {
			if scaled[w.Namespace], err = autoscalers(ctx, c, w.Namespace); err != nil {
				return nil, err
			}
		}
		if why, ok := scaled[w.Namespace][w.Ref]; ok {
			refusals = errors.Join(refusals, fmt.Errorf("%s: %s", w, why))
		}
		refusals = errors.Join(refusals, refuseDataLoss(w))
	}
	if refusals != nil {
		return nil, refusals
	}

	var mu sync.Mutex
	snapshots := map[workload.Ref][]snapshot.Stored{}
	err = sideBySide(all, func(_ int, w workload.Workload) error {
		stored, err := secure(ctx, c, w)
		switch {
		case err != nil && options.AllowCold && ctx.Err() == nil:
			c.Say(w.String(), "it will start cold: %v", err)
		case err != nil:
			return fmt.Errorf("%s has no snapshot: %w; --allow-cold suspends it all the same", w, err)
		}
		mu.Lock()
		defer mu.Unlock()
		snapshots[w.Ref] = stored
		return nil
	})
	return snapshots, err
}

// Resume brings the stages back, the last first.
func Resume(ctx context.Context, c *kube.Cluster, stages Stages) error {
	if _, err := load(ctx, c, stages); err != nil {
		return errors.Join(err, ErrUnchanged)
	}
	for i, stage := range slices.Backward(stages) {
		if err := runStage(i, stage, func(ref workload.Ref) error {
			if err := fromZero(ctx, c, ref); err != nil {
				return err
			}
			return await(ctx, c, ref, awaitedRollout)
		}); err != nil {
			return err
		}
	}
	return nil
}

// Quiesce runs work while the stages are suspended, and resumes them whatever happens, with a
// timeout of its own. Those that were at zero for another reason stay there.
func Quiesce(ctx context.Context, c *kube.Cluster, stages Stages, options Options, timeout time.Duration, work func() error) error {
	err := suspend(ctx, c, stages, options, true)
	if err == nil {
		err = work()
	}
	ctx, cancel := kube.ForCleanUp(ctx, timeout)
	defer cancel()
	var resumeErr error
	for i, stage := range slices.Backward(stages) {
		// A stage that fails does not keep the others down.
		resumeErr = errors.Join(resumeErr, runStage(i, stage, func(ref workload.Ref) error { return unquiesce(ctx, c, ref) }))
	}
	if resumeErr != nil && !errors.Is(err, ErrUnchanged) {
		err = errors.Join(err, fmt.Errorf("resume %w; `rekindle resume` tries again", resumeErr))
	}
	return err
}

func unquiesce(ctx context.Context, c *kube.Cluster, ref workload.Ref) error {
	// The size goes back even if an earlier stage has used up the time to wait.
	writeCtx, cancel := kube.ForCleanUp(ctx, time.Minute)
	defer cancel()
	var quiesced bool
	err := c.Await(writeCtx, ref.String(), func() (string, error) {
		w, err := workload.Get(writeCtx, c, ref)
		if err != nil {
			return "", err
		}
		if record, err := RecordOf(w); record == nil || !record.Quiesced {
			return "", err
		}
		quiesced = true
		return "", fromZero(writeCtx, c, ref)
	})
	if err != nil || !quiesced {
		return err
	}
	return await(ctx, c, ref, awaitedRollout)
}

func load(ctx context.Context, c *kube.Cluster, stages Stages) ([]workload.Workload, error) {
	refs := slices.Concat(stages...)
	all := make([]workload.Workload, len(refs))
	return all, sideBySide(refs, func(i int, ref workload.Ref) (err error) {
		all[i], err = workload.Get(ctx, c, ref)
		return err
	})
}

func runStage(index int, stage []workload.Ref, run func(workload.Ref) error) error {
	return sideBySide(stage, func(_ int, ref workload.Ref) error {
		if err := run(ref); err != nil {
			return fmt.Errorf("stage %d: %s: %w", index+1, ref, err)
		}
		return nil
	})
}

// sideBySide lets each item finish, and returns all their errors.
func sideBySide[T any](items []T, run func(int, T) error) error {
	var running sync.WaitGroup
	errs := make([]error, len(items))
	for i, item := range items {
		running.Go(func() { errs[i] = run(i, item) })
	}
	running.Wait()
	return errors.Join(errs...)
}
