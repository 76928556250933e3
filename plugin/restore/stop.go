package restore

import (
	"errors"
	"os"
	"slices"
	"time"

	"github.com/rekindle-dev/rekindle/plugin/container/record"
	"github.com/rekindle-dev/rekindle/plugin/container/runc"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// Kill handles the shim's kill. Unless it reports the container as ended, the caller passes the call on to the real runtime.
//
// A container that keeps its state is saved in place of its stop signal. containerd begins to count the grace period
// only when this call returns, so a container that could not be saved still has all of that to shut down.
func Kill(state record.Root, snapshots store.Store, call runc.Call) (ended bool, err error) {
	if err := awaitNoDelay(state, call.ID); err != nil {
		return false, err
	}
	dir := state.Container(call.ID)
	plan, err := dir.Plan()
	if err != nil || !plan.Keeps() {
		dir.MarkSignalled() // NRI does not tell the daemon of a signal, and it must not be captured now
		return false, nil
	}
	if !call.Forces() && !dir.Signalled() {
		decided := func() bool {
			_, err := snapshots.Verdict(plan.Pod.UID)
			return err == nil
		}
		request := record.StopRequest{ContainerID: call.ID, Call: os.Args[1:]}
		_, _ = ask[struct{}](state, record.StopPath, request, decided) // the verdict is the answer
	}
	return endIfKept(snapshots, plan, dir.MarkSignalled)
}

// endIfKept is needed because runc would thaw a container as it kills it, and let all but its init run for a moment.
func endIfKept(snapshots store.Store, plan record.Plan, otherwise func()) (ended bool, _ error) {
	verdict, kept := snapshots.Unless(plan.Pod.UID, otherwise)
	if !kept {
		return false, nil
	}
	isThis := func(c store.SavedContainer) bool { return c.ID == plan.ContainerID }
	return slices.ContainsFunc(verdict.Containers, isThis), verdict.End()
}

// awaitNoDelay holds up the end of a sandbox. If kubelet's call runs out of time, it calls again.
func awaitNoDelay(state record.Root, sandboxID string) error {
	for daemon := watchDaemon(state); state.Delayed(sandboxID); time.Sleep(20 * time.Millisecond) {
		if daemon.gone() {
			return errors.New("rekindle: the pod stays until its state is in the registry, and rekindled is not there to push it; " +
				"start that, or delete the pod with --force")
		}
	}
	return nil
}
