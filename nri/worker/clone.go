package worker

import (
	"context"
	"log/slog"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/rekindle-dev/rekindle/nri/cri"
	"github.com/rekindle-dev/rekindle/nri/metrics"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/restore"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// shortestProbation is the age up to which a clone's death always counts against its snapshot.
const shortestProbation = time.Minute

// watchClone does for a restored container what the runtime has left, to be quick.
func (w *Worker) watchClone() {
	if !w.result.Restored {
		return
	}
	LogFailure("remove a restore's images", w.pool.Store.Checkout(w.id).Trim())
	if w.container.Running() {
		clone := metrics.Clone{Namespace: w.pod.Namespace, Pod: w.pod.Name, Container: w.name}
		uncharged := func(ctx context.Context) (int64, error) { return restore.Uncharged(ctx, w.result) }
		w.pool.Metrics.WatchClone(w.alive, clone, uncharged)
		w.markClone()
	}
	if w.container.Running() && w.result.Mapped {
		w.pool.Go(func(context.Context) { w.watchGuard() })
	}
	if !w.result.Resumed {
		w.pool.Go(func(context.Context) { w.judgeClone() })
	}
}

func (w *Worker) watchGuard() {
	if err := restore.EndIfUnguarded(w.alive, w.dir, w.result); err != nil {
		w.log.Error("unguarded", "error", err)
	}
}

// countRestore records that the snapshot is of use.
func (w *Worker) countRestore() {
	w.pool.Capturer.NoteUse(w.plan, w.result)
	snap, found := w.pool.Store.Lookup(w.pod.Namespace, w.result.Snapshot)
	if !found {
		return
	}
	LogFailure("record a snapshot's use", snap.MarkRestored())
	if w.container.Running() && w.result.Mapped {
		w.pool.Go(func(ctx context.Context) { LogFailure("preload a snapshot", w.pool.preload(ctx, snap)) })
	}
}

// preload brings a snapshot's mapped pages back from the disk beside a clone's first requests. It
// takes at most half of the memory that is free, so that it evicts nothing that others use.
func (p *Pool) preload(ctx context.Context, snap store.Snapshot) error {
	if _, running := p.preloads.LoadOrStore(snap.ID, true); running {
		return nil
	}
	defer p.preloads.Delete(snap.ID)
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return err
	}
	meminfo, err := proc.Meminfo()
	if err != nil {
		return err
	}
	read, err := snap.Preload(ctx, int64(*meminfo.MemFreeBytes/2))
	if read > 0 {
		slog.Info("preloaded", "snapshot", snap.ID, "bytes", read)
	}
	return err
}

// judgeClone tells the store whether a clone survived its probation. No exit counts as survival:
// kubelet ends a container that fails a probe with SIGTERM, and most servers then exit with 0.
func (w *Worker) judgeClone() {
	// An earlier daemon has judged a clone that is old enough. Its pod may not be known yet.
	podUnknown := w.pool.Cluster.Pod(w.pod) == nil
	if w.passedProbation() || podUnknown && time.Since(w.container.Started()) > shortestProbation {
		return
	}
	container, err := w.awaitProbation()
	if err != nil {
		return
	}
	if container.Exited() && !w.crashed(container) {
		select {
		case <-w.replaced.Done():
		case <-w.listed.Done():
		}
		if w.replaced.Err() == nil {
			return // it has completed, or its pod was deleted
		}
	}

	snap, found := w.pool.Store.Lookup(w.pod.Namespace, w.result.Snapshot)
	if !found {
		return
	}
	switch {
	case !container.Exited():
		err = snap.Vouch(w.pod.UID)
	case container.OOMKilled():
		err = snap.Excuse(w.pod.UID, reason.RestoreFailed.Because("it ran out of memory soon after its restore"))
	default:
		cause := reason.RestoreFailed.Because("it exited with code %d soon after its restore", container.GetExitCode())
		err = snap.Strike(w.pod.UID, cause)
	}
	LogFailure("record how a clone has fared", err)
}

// passedProbation holds back a clone that hangs: it is not Ready, or its liveness probe has yet to find out.
func (w *Worker) passedProbation() bool {
	age := time.Since(w.container.Started())
	if age <= shortestProbation {
		return false
	}
	spec, declared := w.spec()
	if !declared {
		return !w.pool.Cluster.Configured()
	}
	return age >= spec.SlowestKill() && (!spec.Probed() || spec.Ready(w.id))
}

// awaitProbation returns the container once it has exited or passed.
func (w *Worker) awaitProbation() (container cri.Container, err error) {
	passed := func(context.Context) (bool, error) { return w.passedProbation(), nil }
	_ = wait.PollUntilContextCancel(w.alive, shortestProbation/10, false, passed) // CRI tells of an exit
	// NRI tells of an exit a moment before CRI shows it.
	err = wait.PollUntilContextCancel(w.listed, 20*time.Millisecond, true, func(ctx context.Context) (done bool, err error) {
		container, err = w.pool.CRI.Container(ctx, w.id)
		return container.Exited() || w.alive.Err() == nil, err
	})
	return container, err
}

// crashed reports whether an exit is a failure on its face. Of any other, only a restart tells.
func (w *Worker) crashed(container cri.Container) bool {
	pod := w.pool.Cluster.Pod(w.pod)
	if w.pool.Cluster.Configured() && (pod == nil || pod.DeletionTimestamp != nil) {
		return false
	}
	signal := syscall.Signal(container.GetExitCode() - 128)
	stopped := signal == syscall.SIGKILL || signal == syscall.SIGTERM
	return container.OOMKilled() || container.GetExitCode() != 0 && !stopped
}
