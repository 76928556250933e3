package nri

import (
	"context"
	"sync/atomic"

	"github.com/rekindle-dev/rekindle/hooks"
	"github.com/rekindle-dev/rekindle/plugin/cluster"
	"github.com/rekindle-dev/rekindle/plugin/contract"
	"github.com/rekindle-dev/rekindle/plugin/reason"
)

// ownProbe is the key of the container's own probe. A request's probe goes by the request's ID.
const ownProbe = ""

// probing is a probe that runs beside the gate, so that one which never passes holds up no other.
type probing struct {
	stop    context.CancelFunc
	stopped chan struct{}
	passed  atomic.Bool
	failure atomic.Pointer[string]
}

// probe starts a probe unless it runs already, and says what is awaited until it has passed.
func (g *gate) probe(key string, probe *hooks.Probe) (awaited string) {
	p := g.probes[key]
	if p == nil {
		ctx, stop := context.WithCancel(g.alive)
		p = &probing{stop: stop, stopped: make(chan struct{})}
		g.probes[key] = p
		go func() {
			defer close(p.stopped)
			err := probe.Wait(ctx, g.target, g.state.started(), func(failure error) {
				p.failure.Store(new(failure.Error()))
				g.wake()
			})
			if err == nil {
				p.passed.Store(true)
				g.wake()
			}
		}()
	}
	if p.passed.Load() {
		return ""
	}
	awaited = "waiting for checkpointReadinessProbe to pass"
	if failure := p.failure.Load(); failure != nil {
		awaited += ": " + *failure
	}
	return awaited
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

// ownReadiness says what is awaited before the container's first round, which is "" once that is
// due. unready is set for a container that never can be captured.
func (g *gate) ownReadiness() (awaited string, unready *reason.Outcome) {
	settings := g.plan.Settings
	container, declared := cluster.Find(g.d.cluster.Pod(g.pod), g.name)
	switch {
	case g.result.Restored():
		return "", nil
	case settings.Probe != nil:
		return g.probe(ownProbe, settings.Probe), nil
	case (g.result.Unprepared() != nil || g.plan.Facts.Unseen) && settings.Lifecycle.PostCheckpoint == nil:
		return "", nil // there is nothing to capture and nobody to release
	case !g.d.cluster.Configured(), declared && !container.Probed():
		return "", new(contract.Unprobed())
	case declared && container.Ready(g.id):
		return "", nil
	}
	return "waiting for it to be Ready", nil
}
