package nri

import (
	"cmp"
	"strings"
	"time"

	"github.com/rekindle-dev/rekindle/hooks"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
)

// serve takes a running container through its probe, its first capture and the later ones.
func (g *gate) serve() {
	select {
	case <-g.d.recovered:
	case <-g.alive.Done():
		return
	}
	g.resume()
	if g.progress.Passed {
		g.endWatch()
	} else if !g.result.Restored {
		g.d.awaitPod(g.alive, g.pod) // a daemon that has just started may not have it yet
		g.holdClients()
	}
	for ok := true; ok; ok = g.pause(g.alive, nil) {
		if g.progress.Passed {
			if name, known := g.requested(); known && name != g.progress.Request {
				g.laterRound(name)
			}
		} else {
			g.warmUp()
		}
		g.showPush()
		g.answerRequests(g.serveRequest)
	}
}

// warmUp makes the first round once the probe has passed.
func (g *gate) warmUp() {
	g.noteFirstSight()
	if awaited := g.ownReadiness(); awaited != "" {
		g.showWaiting(awaited)
		return
	}
	g.keepClients()
	g.stopOwnProbe()
	g.firstRound()
	if g.plan.Facts.Bake {
		g.hold().Release() // the watch goes on, because a request with a name may yet come
		return
	}
	g.endWatch()
}

// requested returns the name that a capture is asked for under now, which is "" for none.
func (g *gate) requested() (name string, known bool) {
	if g.plan.Bystander() {
		return "", false
	}
	if pod := g.d.cluster.Pod(g.pod); pod != nil {
		return strings.TrimSpace(pod.Annotations[settings.AnnotationCheckpoint]), true
	}
	return g.plan.Request.Checkpoint, false
}

func (g *gate) automatic() bool {
	return g.plan.Request.Mode == settings.ModeAuto && !g.result.Restored
}

func (g *gate) showWaiting(message string) {
	name, _ := g.requested()
	outcome, settled := reason.WaitingForCheckpointReadiness.Because("%s", message), false
	switch {
	case g.result.Obstacle != nil:
		outcome, settled = cmp.Or(g.progress.Outcome, *g.result.Obstacle), true
	case name == "" && !g.automatic():
		outcome, settled = cmp.Or(g.progress.Outcome, notRequested()), true
	}
	if outcome != g.report.Capture {
		g.report.Capture, g.report.CaptureAt, g.report.Settled = outcome, g.state.Started(), settled
		g.publish()
	}
}

func notRequested() reason.Outcome {
	return reason.NotRequested.Because("no capture was asked for; set %s to a name to ask for one", settings.AnnotationCheckpoint)
}

// firstRound follows the probe. A container that started cold gets postCheckpoint whatever happens.
func (g *gate) firstRound() {
	name, _ := g.requested()
	g.progress.Passed, g.progress.Request = true, name
	outcome := cmp.Or(g.progress.Outcome, notRequested())
	if g.result.Restored {
		outcome, g.progress.WarmUp = g.result.Outcome, g.result.SourceWarmUp
	} else {
		g.progress.WarmUp = time.Since(g.state.Started())
	}
	if earlier, ok := g.d.capturedEarlier(g.plan, name); ok {
		outcome, name = captured(earlier), ""
	}
	switch {
	case name != "" || g.automatic():
		o := g.ownOrder(name, g.automatic())
		o.first = true
		_, _ = g.round(g.alive, o, !g.result.Restored)
	case g.result.Restored:
		g.conclude(outcome)
	default:
		g.progress.Owed = hooks.Skipped
		g.conclude(*cmp.Or(g.plan.Refusal, &outcome))
		// A request that has waited for the probe gets the application while that still waits too.
		g.answerRequests(g.serveRequest)
		g.deliver()
	}
}

func (g *gate) laterRound(name string) {
	if g.progress.Request = name; name == "" {
		g.save()
	} else if err := settings.CheckName(name); err != nil {
		g.conclude(settings.Outcome(err))
	} else {
		_, _ = g.round(g.alive, g.ownOrder(name, false), false)
	}
}

func (g *gate) ownOrder(name string, automatic bool) order {
	return order{name: name, automatic: automatic, settings: g.plan.Settings}
}

// resume finishes what an earlier daemon left undone.
func (g *gate) resume() {
	if g.progress.Outcome.Reason == "" {
		return
	}
	if g.progress.Outcome.Reason == reason.Capturing {
		outcome := interrupted()
		if snapshot, ok := g.d.capturedSince(g.plan, g.progress.Updated); ok {
			outcome, g.progress.Snapshot = captured(snapshot), snapshot.Summary(g.d.config.Registry)
		}
		g.conclude(outcome)
	}
	g.show()
	g.deliver()
}
