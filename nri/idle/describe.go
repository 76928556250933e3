package idle

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/rekindle-dev/rekindle/nri/kube"
	"github.com/rekindle-dev/rekindle/nri/probe"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/container/kernel"
	"github.com/rekindle-dev/rekindle/plugin/podspec"
	"github.com/rekindle-dev/rekindle/plugin/sleep"
)

// concerns is also true of a pod that no longer asks to sleep, since it may have to be woken.
func (p *Pods) concerns(ref kube.PodRef) bool {
	pod := p.Cluster.Pod(ref)
	if pod == nil {
		return false
	}
	_, asks := pod.Annotations[settings.AnnotationSleepAfter]
	return asks || podspec.Condition(pod, reason.ConditionAsleep).Reason != ""
}

// A wish is a pod's settings, and what its spec and status say about them.
type wish struct {
	settings.Sleep
	ports []uint16
}

// wishOf returns a [reason.Outcome] if the pod must be awake now.
func (p *Pods) wishOf(pod *corev1.Pod, members []Member) (w wish, err error) {
	w.Sleep, err = settings.SleepOf(pod.Annotations)
	if err == nil {
		w.ports, err = w.Ignore.PortNumbers(podspec.NamedPorts(pod))
	}
	isTrue := func(kind corev1.PodConditionType) bool {
		return podspec.Condition(pod, kind).Status == corev1.ConditionTrue
	}
	isGuest := func(m Member) bool { return !slices.Contains(podspec.Names(pod), m.Name) }
	switch off := p.Cluster.Disabled(); {
	case err != nil:
		return w, settings.Outcome(err)
	case w.After == 0:
		return w, reason.NotRequested.Because("it does not ask to sleep")
	case off != nil:
		return w, *off
	case podspec.Sleepless(pod) != "":
		return w, reason.CannotSleep.Because("%s", podspec.Sleepless(pod))
	case slices.ContainsFunc(members, func(m Member) bool { return !m.Served }):
		return w, reason.CannotSleep.Because("Rekindle did not start all of its containers, so an exec or a stop might not wake it; "+
			"see the condition %s", reason.ConditionRestored)
	case pod.DeletionTimestamp != nil:
		return w, reason.Terminating.Because("it is being deleted")
	case slices.ContainsFunc(members, isGuest):
		return w, reason.Active.Because("an ephemeral or init container runs in it")
	case !isTrue(corev1.ContainersReady) || len(members) != len(podspec.Names(pod)):
		return w, reason.NotHealthy.Because("not all of its containers run and are ready")
	case !isTrue(reason.ConditionSettled):
		return w, reason.Active.Because("it may yet be captured")
	}
	return w, nil
}

// describe has the commands of exec probes without their output.
func (p *Pods) describe(pod *corev1.Pod, members []Member, w wish) (described sleep.Pod, err error) {
	described = sleep.Pod{Network: members[0].Network, IgnoredPeers: w.Ignore.Peers, IgnoredPorts: w.ports}
	for _, m := range members {
		c := sleep.Container{Name: m.Name, ID: m.ID, PID: m.Target.PID, Records: p.Records.Container(m.ID)}
		c.Cgroup, err = kernel.ProcessOf(c.PID).Freezer()
		if err != nil || c.Records.Signalled() {
			return described, reason.NotHealthy.Because("container %s is ending", m.Name)
		}
		spec, _ := podspec.Find(pod, m.Name)
		for _, lasting := range spec.LastingProbes() {
			if lasting.Exec == nil {
				described.Probes = append(described.Probes, describeProbe(spec, lasting))
				continue
			}
			c.Commands = append(c.Commands, sleep.Command{Args: spec.ProbeCommand(lasting.Exec.Command)})
			c.ProbeSeconds = max(c.ProbeSeconds, lasting.TimeoutSeconds)
		}
		described.Containers = append(described.Containers, c)
	}
	if len(described.Probes) > 0 {
		described.Kubelet, err = p.findKubelet()
	}
	if err != nil {
		return described, fmt.Errorf("its probes cannot be told from clients: %w", err)
	}
	return described, nil
}

func describeProbe(c podspec.Container, lasting *corev1.Probe) sleep.Probe {
	described := sleep.Probe{Port: c.ProbePort(lasting)}
	if lasting.HTTPGet != nil {
		described.URI, described.UserAgent = probe.RequestOf(lasting.HTTPGet)
	}
	if lasting.GRPC != nil {
		described.Service = new(ptr.Deref(lasting.GRPC.Service, ""))
	}
	return described
}

// examine runs each probe once, since kubelet tells only of one that has failed several times. It keeps the commands' output.
func (p *Pods) examine(ctx context.Context, pod *corev1.Pod, members []Member, described sleep.Pod) error {
	// Kubelet reads no more of it.
	const mostOutput = 10 << 10
	for i, m := range members {
		commands := described.Containers[i].Commands
		target := m.Target
		target.Exec = func(ctx context.Context, argv []string) error {
			output, err := p.CRI.Output(ctx, m.ID, argv)
			commands[0].Output = output[:min(len(output), mostOutput)]
			commands = commands[1:]
			return err
		}
		spec, _ := podspec.Find(pod, m.Name)
		for _, lasting := range spec.LastingProbes() {
			if err := probe.CheckOf(spec, lasting, target.PodIPs).Once(ctx, target); err != nil {
				return reason.NotHealthy.Because("a probe of container %s fails: %v", m.Name, err)
			}
		}
	}
	return nil
}
