package nri

import (
	"syscall"
	"time"

	"github.com/rekindle-dev/rekindle/nri/cri"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/podspec"
)

// shortestYouth is the age up to which a clone's death always counts.
const shortestYouth = time.Minute

// watchYouth tells the store whether a clone lived. It runs beside the gate's own goroutine.
// No exit vouches: kubelet ends a container that fails a probe with SIGTERM, and most servers then exit with 0.
func (g *gate) watchYouth(snapshotID string, started time.Time) {
	if g.judgedEarlier(started) {
		return
	}
	state, ok := g.awaitAdulthood(started)
	if !ok {
		return
	}
	if state.Exited() && !g.crashed(state) {
		restarted := g.awaitRestart()
		if !restarted {
			return // it has completed, or its pod was deleted
		}
	}
	snapshot, found := g.d.store.Lookup(g.pod.Namespace, snapshotID)
	switch {
	case !found:
	case !state.Exited():
		logFailure("record a clone's survival", snapshot.Vouch(g.pod.UID))
	case state.OOMKilled():
		cause := reason.RestoreFailed.Because("it ran out of memory soon after its restore")
		logFailure("record a clone's death", snapshot.Excuse(g.pod.UID, cause))
	default:
		cause := reason.RestoreFailed.Because("it exited with code %d soon after its restore", state.GetExitCode())
		logFailure("record a clone's death", snapshot.Strike(g.pod.UID, cause))
	}
}

// judgedEarlier reports whether the clone grew up under an earlier daemon. Its pod may not be known yet.
func (g *gate) judgedEarlier(started time.Time) bool {
	if g.d.cluster.Pod(g.pod) == nil {
		return time.Since(started) > shortestYouth
	}
	return g.grownUp(started)
}

// grownUp holds back a clone that hangs: it is not Ready, or its liveness probe has yet to find out.
func (g *gate) grownUp(started time.Time) bool {
	age := time.Since(started)
	if age <= shortestYouth {
		return false
	}
	container, declared := podspec.Find(g.d.cluster.Pod(g.pod), g.name)
	if !declared {
		return !g.d.cluster.Configured()
	}
	return age >= container.SlowestKill() && (!container.Probed() || container.Ready(g.id))
}

// awaitAdulthood returns the container's state once it has exited or grown up.
func (g *gate) awaitAdulthood(started time.Time) (cri.Container, bool) {
	for g.alive.Err() == nil && !g.grownUp(started) {
		select {
		case <-g.alive.Done():
		case <-time.After(shortestYouth / 10):
		}
	}
	// NRI tells of an exit a moment before CRI shows it.
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, pollPeriod) {
		state, err := g.d.cri.Container(g.listed, g.id)
		if err != nil || state.Exited() || g.alive.Err() == nil {
			return state, err == nil
		}
		time.Sleep(pause)
	}
}

// crashed reports whether an exit is a failure on its face. Of any other, only a restart tells.
func (g *gate) crashed(state cri.Container) bool {
	pod := g.d.cluster.Pod(g.pod)
	if g.d.cluster.Configured() && (pod == nil || pod.DeletionTimestamp != nil) {
		return false
	}
	if state.OOMKilled() {
		return true
	}
	signal := syscall.Signal(state.GetExitCode() - 128)
	return state.GetExitCode() != 0 && signal != syscall.SIGKILL && signal != syscall.SIGTERM
}

// awaitRestart reports whether the pod gets another container of this name before this one is removed.
func (g *gate) awaitRestart() bool {
	select {
	case <-g.replaced.Done():
	case <-g.listed.Done():
	}
	return g.replaced.Err() != nil
}
