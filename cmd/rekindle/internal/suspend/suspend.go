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

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/kube"
	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/snapshot"
	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/workload"
)

// Options lift the checks of a suspend.
type Options struct{ AllowCold, IgnoreAutoscalers bool }

// ErrUnchanged is part of the error of a run that has scaled nothing.
var ErrUnchanged = errors.New("no workload was changed")

// Suspend takes the stages to zero in their order. ctx must have a deadline. Once it has begun, it returns
// what it has said it would discard, also with an error.
func Suspend(ctx context.Context, c *kube.Cluster, stages Stages, options Options) (Discards, error) {
	return suspend(ctx, c, stages, options, false)
}

func suspend(ctx context.Context, c *kube.Cluster, stages Stages, options Options, quiesced bool) (Discards, error) {
	all, err := load(ctx, c, stages)
	if err != nil {
		return nil, errors.Join(err, ErrUnchanged)
	}
	snapshots, err := prepare(ctx, c, all, options, quiesced)
	if err != nil {
		return nil, errors.Join(err, ErrUnchanged)
	}
	discards, err := announceDiscards(ctx, c, all, snapshots)
	if err != nil {
		return nil, errors.Join(err, ErrUnchanged)
	}
	for i, stage := range stages {
		if err := runStage(i, stage, func(ref workload.Ref) error {
			if err := toZero(ctx, c, ref, Record{Snapshots: snapshots[ref], Quiesced: quiesced}); err != nil {
				return err
			}
			return await(ctx, c, ref, awaitedAtZero)
		}); err != nil {
			return discards, err
		}
	}
	return discards, nil
}

// prepare does all that may rule a suspend out. It asks for every snapshot while all stages still run,
// because a pod may not be warm without the others.
func prepare(
	ctx context.Context, c *kube.Cluster, all []workload.Workload, options Options, quiesced bool,
) (_ map[workload.Ref][]snapshot.Stored, err error) {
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

	// A pod or a node that never answers leaves half of the time for the stages.
	deadline, _ := ctx.Deadline()
	patience := time.Until(deadline) / 2
	secureCtx, cancel := context.WithTimeoutCause(ctx, patience, errors.New("half of --timeout ran out"))
	defer cancel()
	repeated := slices.ContainsFunc(all, func(w workload.Workload) bool {
		record, _ := RecordOf(w)
		return record != nil && AtZero(w)
	})
	s := securing{Cluster: c, allowCold: options.AllowCold, quiesced: quiesced, repeated: repeated}
	var mu sync.Mutex
	snapshots := map[workload.Ref][]snapshot.Stored{}
	err = sideBySide(all, func(_ int, w workload.Workload) error {
		stored, err := s.secure(secureCtx, w)
		switch {
		case ctx.Err() != nil:
			return fmt.Errorf("%s: %w", w, context.Cause(ctx))
		case err != nil && options.AllowCold:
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

// Quiesce is Suspend for the length of a checkpoint.
func Quiesce(ctx context.Context, c *kube.Cluster, stages Stages, options Options) error {
	_, err := suspend(ctx, c, stages, options, true)
	return err
}

// Unquiesce resumes what this run's Quiesce or an earlier one's has suspended, also after ctx has
// ended. Workloads that are at zero for another reason stay there.
func Unquiesce(ctx context.Context, c *kube.Cluster, stages Stages, timeout time.Duration) (err error) {
	ctx, cancel := kube.ForCleanUp(ctx, timeout)
	defer cancel()
	for i, stage := range slices.Backward(stages) {
		// A stage that fails does not keep the others down.
		err = errors.Join(err, runStage(i, stage, func(ref workload.Ref) error { return unquiesce(ctx, c, ref) }))
	}
	if err != nil {
		return fmt.Errorf("resume %w; `rekindle resume` tries again", err)
	}
	return nil
}

func unquiesce(ctx context.Context, c *kube.Cluster, ref workload.Ref) error {
	// The size goes back even if an earlier stage has used up the time to wait.
	writeCtx, cancel := kube.ForCleanUp(ctx, time.Minute)
	defer cancel()
	var quiesced bool
	err := c.Await(writeCtx, ref.String(), func() (string, error) {
		w, err := workload.Get(writeCtx, c, ref)
		if err != nil {
			return "", client.IgnoreNotFound(err)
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
