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

// Options say how a suspend goes.
type Options struct {
	// AllowCold and IgnoreAutoscalers each lift a check.
	AllowCold, IgnoreAutoscalers bool
	// Quiesce is set for a suspend that lasts only for a checkpoint, and that [Unquiesce] ends.
	Quiesce bool
}

// ErrUnchanged is part of the error of a run that has scaled nothing.
var ErrUnchanged = errors.New("no workload was changed")

// Suspend takes the stages to zero in their order. ctx must have a deadline. Once it has begun, it returns
// what it has said it would discard, also with an error.
func Suspend(ctx context.Context, c *kube.Cluster, stages Stages, options Options) (Discards, error) {
	all, snapshots, err := prepare(ctx, c, stages, options)
	if err != nil {
		return nil, errors.Join(err, ErrUnchanged)
	}
	records := map[workload.Ref]Record{}
	discards := Discards{}
	before := map[workload.Ref]workload.WithPods{}
	for i, w := range all {
		before[w.Ref] = w
		records[w.Ref] = Record{Snapshots: snapshots[i], Quiesced: options.Quiesce}
		if discard := discardOf(w, snapshots[i]); discard != nil {
			c.Say(w.String(), "%s", discard.Message)
			discards[w.Ref] = discard
		}
	}
	suspend := func(ref workload.Ref) error {
		if err := toZero(ctx, c, ref, records[ref]); err != nil {
			return err
		}
		lost := confirmKept(ctx, c, before[ref])
		if lost != nil && options.AllowCold {
			c.Say(ref.String(), "%v", lost)
			return nil
		}
		return lost
	}
	for i, stage := range stages {
		if err := runStage(i, stage, suspend); err != nil {
			return discards, err
		}
	}
	return discards, nil
}

// prepare does all that may rule a suspend out. It returns each workload with the pods that it has then, and its snapshots.
func prepare(ctx context.Context, c *kube.Cluster, stages Stages, o Options) ([]workload.WithPods, [][]snapshot.Stored, error) {
	all, err := load(ctx, c, stages)
	if err != nil {
		return nil, nil, err
	}
	if err := refuse(ctx, c, all, o); err != nil {
		return nil, nil, err
	}
	snapshots, err := findSnapshots(ctx, c, all, o)
	if err != nil {
		return nil, nil, err
	}
	withPods, err := inParallel(all, func(w workload.Workload) (workload.WithPods, error) { return read(ctx, c, w.Ref) })
	return withPods, snapshots, err
}

// Resume brings the stages back, the last first.
func Resume(ctx context.Context, c *kube.Cluster, stages Stages) error {
	if _, err := load(ctx, c, stages); err != nil {
		return errors.Join(err, ErrUnchanged)
	}
	resume := func(ref workload.Ref) error {
		if err := fromZero(ctx, c, ref); err != nil {
			return err
		}
		return await(ctx, c, ref, awaitedRollout)
	}
	for i, stage := range slices.Backward(stages) {
		if err := runStage(i, stage, resume); err != nil {
			return err
		}
	}
	return nil
}

// Unquiesce resumes what this run or an earlier one has quiesced, also after ctx has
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
		if record, err := recordOf(w); record == nil || !record.Quiesced {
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
	return inParallel(slices.Concat(stages...), func(ref workload.Ref) (workload.Workload, error) { return get(ctx, c, ref) })
}

func runStage(index int, stage []workload.Ref, run func(workload.Ref) error) error {
	_, err := inParallel(stage, func(ref workload.Ref) (none struct{}, err error) {
		if err := run(ref); err != nil {
			return none, fmt.Errorf("stage %d: %s: %w", index+1, ref, err)
		}
		return none, nil
	})
	return err
}

// inParallel lets each item finish, and returns all their results and errors.
func inParallel[T, R any](items []T, run func(T) (R, error)) ([]R, error) {
	var running sync.WaitGroup
	results := make([]R, len(items))
	errs := make([]error, len(items))
	for i, item := range items {
		running.Go(func() { results[i], errs[i] = run(item) })
	}
	running.Wait()
	return results, errors.Join(errs...)
}
