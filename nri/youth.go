package nri

import (
	"syscall"
	"time"

	"github.com/rekindle-dev/rekindle/plugin/cluster"
	"github.com/rekindle-dev/rekindle/plugin/reason"
)

// shortestYouth is the age up to which a clone's death always counts against its snapshot.
const shortestYouth = time.Minute

// watchYouth tells the store whether a clone lived. It runs beside the gate's own goroutine.
func (g *gate) watchYouth(snapshotID string, started time.Time) {
	if g.grownUp(started) {
		return // an earlier daemon has seen to it
	}
	state, ok := g.awaitAdulthood(started)
	died := state.exited() && state.GetExitCode() != 0
	if !ok || (died && !g.diedByItself(state)) {
		return
	}
	snapshot, err := g.d.store.Get(snapshotID)
	switch {
	case err != nil: // it has been removed
	case died:
		logFailure("record a clone's death", snapshot.Strike(reason.RestoreFailed.Because("it exited with code %d soon after its restore", state.GetExitCode())))
	default:
		logFailure("record a clone's survival", snapshot.Vouch())
	}
}

// grownUp holds back a clone that hangs: it is not Ready, or its liveness probe has yet to find out.
func (g *gate) grownUp(started time.Time) bool {
	container, declared := cluster.Find(g.d.cluster.Pod(g.pod), g.name)
	if declared && (time.Since(started) < container.SlowestKill() || (container.Probed() && !container.Ready(g.id))) {
		return false
	}
	return time.Since(started) > shortestYouth
}

// awaitAdulthood returns the container's state once it has exited or grown up.
func (g *gate) awaitAdulthood(started time.Time) (containerState, bool) {
	for g.alive.Err() == nil && !g.grownUp(started) {
		select {
		case <-g.alive.Done():
		case <-time.After(shortestYouth / 10):
		}
	}
	// NRI tells of an exit a moment before CRI shows it.
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, pollPeriod) {
		state, err := g.d.cri.state(g.listed, g.id)
		if err != nil || state.exited() || g.alive.Err() == nil {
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
