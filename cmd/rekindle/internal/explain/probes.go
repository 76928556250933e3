package explain

import (
	"cmp"
	"fmt"
	"math"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/rekindle-dev/rekindle/plugin/podspec"
)

// The API server's defaults, which a manifest lacks.
const defaultPeriod, defaultFailureThreshold = 10, 3

// Waits of up to so many seconds are lost in kubelet's own.
const shortDelay, shortPeriod = 1, 2

// noteProbes names the lines that keep a clone from being Ready as soon as it runs.
func (e *Explanation) noteProbes(c podspec.Container) {
	if c.StartupProbe != nil {
		e.noteStartupProbe(c, c.StartupProbe)
	}
	if c.ReadinessProbe != nil {
		e.noteReadinessProbe(c, c.ReadinessProbe)
	}
}

// noteStartupProbe gives its changes together, because a cold start must be left as much time as it has now.
func (e *Explanation) noteStartupProbe(c podspec.Container, probe *corev1.Probe) {
	delay := int64(probe.InitialDelaySeconds)
	period := int64(cmp.Or(probe.PeriodSeconds, defaultPeriod))
	if delay <= shortDelay && period <= shortPeriod {
		return
	}
	var changes []string
	if delay > 0 {
		changes = append(changes, "remove startupProbe.initialDelaySeconds")
	}
	if period > 1 {
		changes = append(changes, "set startupProbe.periodSeconds: 1")
	}
	allowed := delay + period*int64(cmp.Or(probe.FailureThreshold, defaultFailureThreshold))
	changes = append(changes, fmt.Sprint("set startupProbe.failureThreshold: ", min(allowed, math.MaxInt32)))
	e.note("container %q: a clone waits up to %d s for its startup probe; %s, which leaves a cold start as much time",
		c.Name, delay+period, strings.Join(changes, ", and "))
	quicker := probePatch{InitialDelaySeconds: new(int64(0)), PeriodSeconds: 1, FailureThreshold: min(allowed, math.MaxInt32)}
	e.suggest(Change{
		Container: c.Name, Setting: "startupProbe", Means: "it bears a probe each second while it starts",
		apply: func(p *patch) { p.container(c).StartupProbe = quicker },
	})
}

func (e *Explanation) noteReadinessProbe(c podspec.Container, probe *corev1.Probe) {
	if probe.InitialDelaySeconds > shortDelay {
		e.note("container %q: a clone waits %d s for its readiness probe; remove readinessProbe.initialDelaySeconds, "+
			"if the probe fails until the application is warm", c.Name, probe.InitialDelaySeconds)
		e.suggest(Change{
			Container: c.Name, Setting: "readinessProbe.initialDelaySeconds", Means: "the probe fails until the application is warm",
			apply: func(p *patch) { p.container(c).ReadinessProbe.InitialDelaySeconds = new(int64(0)) },
		})
	}
	if probe.SuccessThreshold > 1 {
		wait := int64(probe.SuccessThreshold-1) * int64(cmp.Or(probe.PeriodSeconds, defaultPeriod))
		e.note("container %q: a clone waits up to %d s for its readiness probe to pass %d times; "+
			"remove readinessProbe.successThreshold", c.Name, wait, probe.SuccessThreshold)
		e.suggest(Change{
			Container: c.Name, Setting: "readinessProbe.successThreshold", Means: "one pass shows that it is ready",
			apply: func(p *patch) { p.container(c).ReadinessProbe.SuccessThreshold = 1 },
		})
	}
}
