package nri

import (
	"github.com/containerd/nri/pkg/api"

	"github.com/rekindle-dev/rekindle/nri/kube"
	"github.com/rekindle-dev/rekindle/plugin/container/record"
	"github.com/rekindle-dev/rekindle/plugin/podspec"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/fingerprint"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/match"
)

// Kubelet puts these annotations on each container that it creates.
const (
	kubeletHash         = "io.kubernetes.container.hash"
	kubeletRestartCount = "io.kubernetes.container.restartCount"
)

// addFacts adds what the node knows without the pod's spec.
func (d *daemon) addFacts(p *record.Plan, pod *api.PodSandbox, container *api.Container) {
	p.Facts.Unseen = d.cluster.Configured() && !p.Facts.Declared
	p.Facts.FromKubelet = container.GetAnnotations()[kubeletHash] != ""
	restarts := container.GetAnnotations()[kubeletRestartCount]
	p.Facts.Restarted = restarts != "" && restarts != "0" || d.hasGateNamed(podRef(pod), func(name string) bool { return name == p.Container })
	if !p.Facts.Declared {
		p.Facts.Job = podspec.DoesJob(pod.GetLabels(), pod.GetAnnotations())
		p.Pod.Ordinal = podspec.Ordinal(pod.GetLabels(), pod.GetAnnotations(), "")
	}
	if namespace := d.cluster.Namespace(p.Pod.Namespace); namespace != nil {
		p.Facts.NamespaceUID = string(namespace.UID)
		p.Facts.NamespaceCreated = namespace.CreationTimestamp.Time
	}
}

// hasGateNamed reports whether the pod has, or has had, a container whose name is wanted.
func (d *daemon) hasGateNamed(pod kube.PodRef, wanted func(name string) bool) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, g := range d.gates {
		if g.pod == pod && wanted(g.name) {
			return true
		}
	}
	return false
}

// hasOtherGate stands in for the pod's spec, to tell whether the container has neighbours.
func (g *gate) hasOtherGate() bool {
	return g.d.hasGateNamed(g.pod, func(name string) bool { return name != g.name })
}

// completeResult makes up for the facts that an earlier release did not record, so that its containers can be captured by name.
func (g *gate) completeResult() record.Result {
	result := g.result
	if container, ok := podspec.Find(g.d.cluster.Pod(g.pod), g.name); ok && !result.Evidence.Recorded {
		result.Facts = container.Facts(g.plan.Settings)
	}
	return result
}

// standing tells the rules how the container stands now.
func (g *gate) standing(limits fingerprint.Limits, traffic match.Traffic) match.Standing {
	standing := match.Standing{Restored: g.result.Restored, Limits: limits, Traffic: traffic}
	pod := g.d.cluster.Pod(g.pod)
	if pod != nil {
		standing.Terminating = pod.DeletionTimestamp != nil
	}
	if !g.plan.Facts.Declared {
		standing.Neighbours = g.hasOtherGate()
	}
	return standing
}
