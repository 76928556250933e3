package capture

import (
	"cmp"
	"context"
	"errors"
	"os"

	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

func (j *Job) keeps() bool { return j.manifest.Is(snapshot.Kept) }

// predecessor is the spent snapshot that the container goes on from, or zero.
func (j *Job) predecessor() (spent store.Snapshot) {
	if j.request.Result.Resumed {
		spent, _ = j.node.store.Lookup(j.request.Plan.Pod.Namespace, j.request.Result.Snapshot)
	}
	return spent
}

// quota does not count a snapshot that a keep is about to replace.
func (j *Job) quota() store.Quota {
	quota := j.node.quota
	if j.keeps() {
		quota.Bytes += j.predecessor().Size
	}
	return quota
}

// Keep is Dump and Commit for all the containers of a pod that is being stopped. If it succeeds, the store has the
// pod's verdict, and they have been ended. Otherwise each job is thawed, and the snapshots that were made are the caller's
// to remove. ctx is looked at between the steps.
func Keep(ctx context.Context, jobs []*Job) (store.Verdict, error) {
	first := jobs[0]
	verdict := store.Verdict{
		Namespace: first.request.Plan.Pod.Namespace, State: first.manifest.KeptIn.Name, PodUID: first.manifest.PodUID,
	}
	if err := dumpTogether(jobs); err != nil {
		return verdict, err
	}
	verdict.Frozen = first.manifest.Created
	err := each(jobs, func(j *Job) error {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		snap, err := j.Commit()
		verdict.Containers = append(verdict.Containers, store.SavedContainer{
			Name: snap.Container, ID: snap.ContainerID, Freezer: j.freezer, SnapshotID: snap.ID, Bytes: snap.Size,
		})
		return err
	})
	if err != nil {
		return verdict, err
	}
	inTime := func() error { return errors.Join(context.Cause(ctx), each(jobs, (*Job).checkUntouched)) }
	err = first.node.store.Decide(verdict, inTime)
	// A write can fail after the file has appeared, and every other reader goes by the file.
	if _, missing := first.node.store.Verdict(verdict.PodUID); missing != nil {
		return verdict, cmp.Or(err, missing)
	}
	for _, j := range jobs {
		_ = j.Thaw() // which ends it. So does whoever finds the verdict next.
	}
	return verdict, nil
}

// checkUntouched finds out whether the runtime has given up waiting, and has passed the stop signal on.
func (j *Job) checkUntouched() error {
	if j.dir.Signalled() {
		return reason.Terminating.Because("it was sent a signal while it was being saved")
	}
	_, err := os.Stat(j.dir.FreezeRecord())
	return err
}
