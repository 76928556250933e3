package probe

import (
	"context"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/rekindle-dev/rekindle/hooks"
	"github.com/rekindle-dev/rekindle/plugin/podspec"
)

const (
	// headStart is left to kubelet, which may be probing at the moment that it reports a start.
	headStart = 250 * time.Millisecond
	// nudgeWindow is how long after its delays a container still counts as starting.
	nudgeWindow = time.Minute
)

// nudgePauses lie between a container's nudges. Kubelet syncs a pod about once a second at most.
var nudgePauses = [...]time.Duration{time.Second, 4 * time.Second}

// Nudges is the state of one container's nudges. A nudge is a write that makes kubelet sync the pod, and so run the
// readiness probes that have not passed. It also begins their periods anew, so one that came too early would delay
// the pod. Each therefore waits until the daemon's own try has passed.
type Nudges struct {
	// Passed is when the last of the daemon's tries passed, and zero before the first.
	Passed time.Time

	count int
	// awaited is when kubelet was first seen to wait for the readiness probe.
	awaited time.Time
	// wasReady ends the nudges, so that a pod which drops out under load is left its whole period.
	wasReady bool
}

// Pass counts a try that has passed.
func (n Nudges) Pass(now time.Time) Nudges {
	n.Passed = now
	n.count++
	return n
}

// Next returns the time from which the probe of the instance with that ID is to be tried. It is zero for no try.
func (n Nudges) Next(c podspec.Container, containerID string, now time.Time) (_ Nudges, due time.Time) {
	n.wasReady = n.wasReady || c.Ready(containerID)
	started, awaits := c.AwaitsReadiness(containerID)
	if !awaits || n.wasReady || n.count >= mostNudges(c) || now.Sub(started) > longestDelay(c)+nudgeWindow {
		return n, time.Time{}
	}
	if n.count > 0 {
		return n, n.Passed.Add(nudgePauses[n.count-1])
	}
	if n.awaited.IsZero() {
		n.awaited = now
	}
	delayEnds := started.Add(seconds(c.ReadinessProbe.InitialDelaySeconds))
	return n, slices.MaxFunc([]time.Time{delayEnds, n.awaited.Add(headStart)}, time.Time.Compare)
}

// mostNudges does not hurry a probe through its successThreshold, because each nudge would count as a pass.
func mostNudges(c podspec.Container) int {
	switch {
	case c.ReadinessProbe.SuccessThreshold <= 1:
		return len(nudgePauses) + 1
	case c.StartupProbe != nil && c.ReadinessProbe.InitialDelaySeconds > 0:
		// Kubelet tries up to twice when the startup probe has passed. A clone loses those tries to the delay.
		return 2
	}
	return 1
}

// longestDelay is how long kubelet can take to run the readiness probe of a container that is warm from the start.
func longestDelay(c podspec.Container) time.Duration {
	delay := seconds(c.ReadinessProbe.InitialDelaySeconds)
	if c.StartupProbe == nil {
		return delay
	}
	return max(delay, seconds(c.StartupProbe.InitialDelaySeconds)+seconds(c.StartupProbe.PeriodSeconds))
}

// NudgeCheck returns the check that must pass before a nudge. It begins after a delay, and needs one pass.
func NudgeCheck(c podspec.Container, podIPs []netip.Addr, delay time.Duration) hooks.Check {
	once := corev1.Probe{
		ProbeHandler:  c.ReadinessProbe.ProbeHandler,
		PeriodSeconds: c.ReadinessProbe.PeriodSeconds, TimeoutSeconds: c.ReadinessProbe.TimeoutSeconds,
	}
	check := CheckOf(c, &once, podIPs)
	check.Delay = delay
	if !slices.Contains(c.OwnProbes(), c.ReadinessProbe) {
		check.Try = func(context.Context, hooks.Pod) error { return nil } // only kubelet may ask another host
	}
	return check
}
