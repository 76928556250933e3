package nri

import (
	"cmp"
	"errors"
	"strings"

	"github.com/rekindle-dev/rekindle/hooks"
	"github.com/rekindle-dev/rekindle/plugin/cluster"
	"github.com/rekindle-dev/rekindle/plugin/contract"
	"github.com/rekindle-dev/rekindle/plugin/reason"
)

// serve takes a running container through its probe, its first capture and the later ones.
func (g *gate) serve() {
	select {
	case <-g.d.recovered:
	case <-g.alive.Done():
		return
	}
	g.resume()
	if !g.progress.Passed {
		err := g.awaitReadiness()
		if errors.Is(err, errExited) {
			return
		}
		g.firstRound(err)
	}
	for ok := true; ok; ok = g.pause(g.alive, nil) {
		if name, known := g.requested(); known && name != g.progress.Request {
			g.laterRound(name)
		}
	}
}

var errExited = errors.New("the container has exited")

// requested returns the name that a capture is asked for under now, which is "" for none.
func (g *gate) requested() (name string, known bool) {
	if pod := g.d.cluster.Pod(g.pod); pod != nil {
		return strings.TrimSpace(pod.Annotations[contract.AnnotationCheckpoint]), true
	}
	return g.plan.Request.Checkpoint, false
}

func (g *gate) automatic() bool {
	return g.plan.Request.Mode == contract.ModeAuto && !g.result.Restored()
}

// awaitReadiness returns nil once the container is ready for a capture. Any error but errExited is
// the outcome of a container that never can be.
func (g *gate) awaitReadiness() error {
	if g.result.Restored() {
		return nil
	}
	if probe := g.plan.Settings.Probe; probe != nil {
		const waiting = "waiting for checkpointReadinessProbe to pass"
		g.showWaiting(waiting)
		err := probe.Wait(g.alive, g.target, g.state.started(), func(failure error) { g.showWaiting(waiting + ": " + failure.Error()) })
		if err != nil {
			return errExited
		}
		return nil
	}
	if g.result.Obstacle != nil && g.plan.Settings.Lifecycle.PostCheckpoint == nil {
		return nil // there is nothing to capture and nobody to release
	}
	for ok := true; ok; ok = g.pause(g.alive, nil) {
		container, declared := cluster.Find(g.d.cluster.Pod(g.pod), g.name)
		switch {
		case !g.d.cluster.Configured(), declared && !container.Probed():
			return reason.NoReadinessProbe.Because("nothing tells when it is warm; add a readinessProbe or a startupProbe, or a checkpointReadinessProbe in %s", contract.AnnotationContainers)
		case declared && container.Ready(g.id):
			return nil
		}
		g.showWaiting("waiting for it to be Ready")
	}
	return errExited
}

func (g *gate) showWaiting(message string) {
	name, _ := g.requested()
	outcome, settled := reason.WaitingForCheckpointReadiness.Because("%s", message), false
	switch {
	case g.result.Obstacle != nil:
		outcome, settled = *g.result.Obstacle, true
	case name == "" && !g.automatic():
		outcome, settled = notRequested(), true
	}
	if outcome != g.report.Capture {
		g.report.Capture, g.report.CaptureAt, g.report.Settled = outcome, g.state.started(), settled
		g.publish()
	}
}

func notRequested() reason.Outcome {
	return reason.NotRequested.Because("no capture was asked for; set %s to a name to ask for one", contract.AnnotationCheckpoint)
}

// firstRound follows the probe. A container that started cold gets postCheckpoint whatever happens.
func (g *gate) firstRound(unready error) {
	name, _ := g.requested()
	g.progress.Passed, g.progress.Request = true, name
	if unready != nil && g.result.Obstacle == nil {
		g.progress.Unready = new(reason.Of(unready, reason.NoReadinessProbe))
	}
	outcome := notRequested()
	if g.result.Restored() {
		outcome = g.result.Outcome
	}
	if earlier, ok := g.d.capturedEarlier(g.plan, name); ok {
		outcome, name = captured(earlier), ""
	}
	switch {
	case name != "" || g.automatic():
		g.round(name, g.automatic(), !g.result.Restored())
	case g.result.Restored():
		g.conclude(outcome)
	default:
		g.progress.Owed = hooks.Skipped
		g.conclude(*cmp.Or(g.plan.Refusal, &outcome))
		g.deliver()
	}
}

func (g *gate) laterRound(name string) {
	if g.progress.Request = name; name == "" {
		g.save()
	} else if err := contract.CheckName(name); err != nil {
		g.conclude(settingsOutcome(err))
	} else {
		g.round(name, false, false)
	}
}

// resume finishes what an earlier daemon left undone.
func (g *gate) resume() {
	if !g.progress.Passed {
		return
	}
	if g.progress.Outcome.Reason == reason.Capturing {
		outcome := reason.CaptureInterrupted.Because("rekindled stopped during the capture; the next container that starts cold is captured")
		if snapshot, ok := g.d.capturedSince(g.plan, g.progress.Updated); ok {
			outcome = captured(snapshot)
		}
		g.conclude(outcome)
	}
	g.show()
	g.deliver()
}
