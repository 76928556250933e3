package nri

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/container/network"
	"github.com/rekindle-dev/rekindle/plugin/podspec"
)

const (
	// longestHold is well within the time for which a client goes on trying to connect.
	longestHold = 15 * time.Second
	// duePeriod paces the look at whether a container that warms up is still to be captured.
	duePeriod = 2 * time.Second
)

// firstClients keeps a container's first clients waiting from the moment that it is warm until it has been captured.
type firstClients struct {
	// begin guards hold, which is nil if nobody is held.
	begin sync.Once
	hold  *network.Hold

	// The rest belongs to the gate's goroutine.
	dueAt  time.Time
	notDue bool
	// wasReady is set if the container was Ready when this daemon first saw its pod.
	podSeen, wasReady bool
}

// holdClients is called before the container's first instruction, or else when its gate finds it running.
func (g *gate) holdClients() {
	g.clients.begin.Do(func() {
		watch, watched := network.Find(string(g.dir))
		if !watched || watch.Failure != "" {
			return
		}
		if result, err := g.dir.Result(); err != nil || result.Obstacle != nil {
			return
		}
		hold, err := watch.Hold(g.kubeletProbes())
		if err != nil {
			g.log.Warn("its first clients cannot be held, so one that comes early rules out its capture", "error", err)
			return
		}
		g.clients.hold = hold
		context.AfterFunc(g.alive, hold.Release)
	})
}

// hold may be called from any goroutine. No hold begins afterwards.
func (g *gate) hold() *network.Hold {
	g.clients.begin.Do(func() {})
	return g.clients.hold
}

// keepClients lets nobody in from now on. It may be called from any goroutine.
func (g *gate) keepClients() {
	longest := longestHold
	if silence := podspec.LongestSilence(g.d.cluster.Pod(g.pod)); silence > 0 {
		longest = min(longest, silence/2)
	}
	g.hold().Keep(longest)
}

// endWatch leaves an ordinary container. A daemon that is stopping leaves the evidence to the next one.
func (g *gate) endWatch() {
	g.hold().Release()
	if g.d.ctx.Err() == nil {
		logFailure("stop watching a pod's network", network.End(string(g.dir)))
	}
}

// captureDue reports whether the container is to be captured as soon as it is warm. Once it is not,
// its clients are let go.
func (g *gate) captureDue() bool {
	c := &g.clients
	if !c.notDue && time.Since(c.dueAt) > duePeriod {
		c.dueAt, c.notDue = time.Now(), !g.mayBeCaptured()
	}
	if c.notDue {
		g.hold().Release()
	} else if len(g.admittedInService()) > 0 {
		g.hold().Serve()
	}
	return !c.notDue
}

func (g *gate) mayBeCaptured() bool {
	if !g.automatic() || g.result.Obstacle != nil || g.d.cluster.Disabled() != nil {
		return false
	}
	watch, _ := network.Find(string(g.dir))
	if !g.plan.Settings.Allows(settings.Connections) && (watch.ReachedOut() || len(g.admittedInService()) > 0) {
		return false
	}
	return g.d.capturer.Due(g.plan, g.result)
}

// admittedInService lists clients of a pod that is Ready before it is warm. Until a pod is Ready no Service
// sends it any, so whatever has the node's address is taken for kubelet, however the network translates that.
func (g *gate) admittedInService() []string {
	pod := g.d.cluster.Pod(g.pod)
	if pod == nil || podspec.Condition(pod, corev1.PodReady).Status != corev1.ConditionTrue {
		return nil
	}
	return g.hold().Admitted()
}

// noteFirstSight learns whether kubelet had let clients come before this daemon could hold them.
func (g *gate) noteFirstSight() {
	container, declared := podspec.Find(g.d.cluster.Pod(g.pod), g.name)
	if declared && !g.clients.podSeen {
		g.clients.podSeen = true
		g.clients.wasReady = container.Probed() && container.Ready(g.id)
	}
}
