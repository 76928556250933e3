package nri

import (
	"syscall"
	"time"

	"github.com/rekindle-dev/rekindle/plugin/reason"
)

// youth is the age up to which a clone's death counts against its snapshot. It covers a clone that
// hangs until a liveness probe with the default settings kills it.
const youth = time.Minute

// watchYouth tells the store whether a clone lived. It runs beside the gate's own goroutine.
func (g *gate) watchYouth(snapshotID string, started time.Time) {
	if time.Since(started) > youth {
		return
	}
	state, ok := g.awaitExit(started.Add(youth))
	died := state.exited() && state.GetExitCode() != 0
	if !ok || (died && !g.diedByItself(state)) {
		return
	}
	snapshot, err := g.d.store.Get(snapshotID)
	switch {
	case err != nil: // it has been removed
	case died:
		logFailure("record a clone's death", snapshot.Strike(reason.RestoreFailed.Because("it exited with code %d within %v of its restore", state.GetExitCode(), youth)))
	default:
		logFailure("record a clone's survival", snapshot.Vouch())
	}
}

// awaitExit returns the container's state once it has exited, or else at the deadline.
func (g *gate) awaitExit(deadline time.Time) (containerState, bool) {
	select {
	case <-g.alive.Done():
	case <-time.After(time.Until(deadline)):
	}
	// NRI tells of an exit a moment before CRI shows it.
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, pollPeriod) {
		state, err := g.d.cri.state(g.listed, g.id)
		if err != nil || state.exited() || time.Now().After(deadline) {
			return state, err == nil
		}
		time.Sleep(pause)
	}
}

// diedByItself tells a crash from a pod's deletion. Of a container that was killed, only a restart tells.
func (g *gate) diedByItself(state containerState) bool {
	pod := g.d.cluster.Pod(g.pod)
	signal := syscall.Signal(state.GetExitCode() - 128)
	killed := (signal == syscall.SIGKILL || signal == syscall.SIGTERM) && state.GetReason() != "OOMKilled"
	deleted := g.d.cluster.Configured() && (pod == nil || pod.DeletionTimestamp != nil)
	if !killed && !deleted {
		return true
	}
	select {
	case <-g.replaced.Done():
	case <-g.listed.Done():
	}
	return g.replaced.Err() != nil
}
