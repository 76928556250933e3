package nri

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rekindle-dev/rekindle/hooks"
	"github.com/rekindle-dev/rekindle/nri/probe"
	"github.com/rekindle-dev/rekindle/plugin/podspec"
)

// ownProbe is the key of the container's own probe. A request's probe goes by the request's ID.
const ownProbe = ""

const awaitingReady = "waiting for it to be Ready"

// probing is a probe that runs beside the gate, so that one which never passes holds up no other.
type probing struct {
	stop    context.CancelFunc
	stopped chan struct{}
	passed  atomic.Bool
	failure atomic.Pointer[string]
}

// awaited adds the last failure to a message. It is "" once the probe has passed.
func (p *probing) awaited(message string) string {
	if p.passed.Load() {
		return ""
	}
	if failure := p.failure.Load(); failure != nil {
		return message + ": " + *failure
	}
	return message
}

// startProbe starts a probe unless it runs already. The container's own decides on the clients that are held.
func (g *gate) startProbe(key string, readiness hooks.Readiness) *probing {
	if p := g.probes[key]; p != nil {
		return p
	}
	ctx, stop := context.WithCancel(g.alive)
	p := &probing{stop: stop, stopped: make(chan struct{})}
	g.probes[key] = p
	readiness.OnFailure = func(failure error) {
		p.failure.Store(new(failure.Error()))
		g.wake()
	}
	if key == ownProbe {
		readiness.Callers = g.hold()
	}
	go func() {
		defer close(p.stopped)
		if readiness.Wait(ctx, g.target) != nil {
			return
		}
		if key == ownProbe {
			g.keepClients()
		}
		p.passed.Store(true)
		g.wake()
	}()
	return p
}

// probe runs a checkpointReadinessProbe, and says what is awaited until it has passed.
func (g *gate) probe(key string, settings *hooks.Probe) (awaited string) {
	const message = "waiting for checkpointReadinessProbe to pass"
	check, err := settings.Check()
	if err != nil {
		return message + ": " + err.Error()
	}
	return g.startProbe(key, hooks.Readiness{Checks: []hooks.Check{check}, Started: g.state.Started()}).awaited(message)
}

// stopProbes ends the probes that keep does not want. No try of theirs is under way afterwards.
func (g *gate) stopProbes(keep func(key string, p *probing) bool) {
	for key, p := range g.probes {
		if !keep(key, p) {
			p.stop()
			<-p.stopped
			delete(g.probes, key)
		}
	}
}

func (g *gate) stopOwnProbe() {
	g.stopProbes(func(key string, _ *probing) bool { return key != ownProbe })
}

// ownReadiness says what is awaited before the container's first round, which is "" once that is due.
func (g *gate) ownReadiness() (awaited string) {
	if g.result.Restored {
		return ""
	}
	settings, due := g.plan.Settings, g.captureDue()
	container, declared := podspec.Find(g.d.cluster.Pod(g.pod), g.name)
	switch {
	case settings.Probe != nil:
		return g.probe(ownProbe, settings.Probe)
	case (g.result.Unprepared() != nil || g.plan.Facts.Unseen) && settings.Lifecycle.PostCheckpoint == nil:
		return "" // there is nothing to capture and nobody to release
	case !g.d.cluster.Configured(), declared && !container.Probed():
		return "" // the rules refuse it
	case !declared:
		return awaitingReady
	}
	return g.kubeletReadiness(container, due)
}

// kubeletReadiness goes by the probes in the pod's spec. With a capture due the daemon runs them
// itself, to be ahead of kubelet and so of the first client.
func (g *gate) kubeletReadiness(container podspec.Container, due bool) (awaited string) {
	ready, onNodeNetwork := container.Ready(g.id), g.plan.Pod.HostNetwork
	switch {
	case ready && !onNodeNetwork:
		return "" // only the pod can have answered at its own IP
	case !ready && !due:
		g.stopOwnProbe()
		return awaitingReady
	}
	checks := probe.Checks(container, g.plan.Pod.IPs)
	if container.InPostStart(g.id) {
		checks = slices.Insert(checks, 0, g.postStartCheck())
	}
	// Kubelet counts the initial delays from a start in whole seconds.
	readiness := hooks.Readiness{Checks: checks, Started: g.state.Started().Truncate(time.Second)}
	p := g.startProbe(ownProbe, readiness)
	if ready {
		return p.awaited("it is Ready, but waiting for its own process to pass its probe")
	}
	if p.passed.Load() {
		return ""
	}
	return awaitingReady
}

// postStartCheck keeps a capture from falling into the middle of the hook.
func (g *gate) postStartCheck() hooks.Check {
	ended := func(context.Context, hooks.Pod) error {
		if container, declared := podspec.Find(g.d.cluster.Pod(g.pod), g.name); !declared || container.InPostStart(g.id) {
			return errors.New("its postStart hook has not ended")
		}
		return nil
	}
	return hooks.Check{Period: pollPeriod / 4, Timeout: pollPeriod, Passes: 1, Try: ended}
}
