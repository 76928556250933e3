package podspec

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// OwnProbes returns the startup probe and then the readiness probe, less those that ask another host than the pod.
func (c Container) OwnProbes() []*corev1.Probe { return c.own(c.StartupProbe, c.ReadinessProbe) }

// LastingProbes is like OwnProbes, for those that kubelet runs once the container has started.
func (c Container) LastingProbes() []*corev1.Probe { return c.own(c.ReadinessProbe, c.LivenessProbe) }

func (c Container) own(probes ...*corev1.Probe) (own []*corev1.Probe) {
	for _, probe := range probes {
		if probe != nil && c.isOwnHost(ProbeHost(probe)) {
			own = append(own, probe)
		}
	}
	return own
}

// InPostStart reports whether the instance with that ID may still run its postStart hook. Kubelet
// neither probes nor reports a container until that has ended.
func (c Container) InPostStart(containerID string) bool {
	return c.Lifecycle != nil && c.Lifecycle.PostStart != nil && c.status(containerID).State.Running == nil
}

// ProbeHost is "" for a probe that goes to the pod's IP, or runs a command.
func ProbeHost(probe *corev1.Probe) string {
	switch {
	case probe.HTTPGet != nil:
		return probe.HTTPGet.Host
	case probe.TCPSocket != nil:
		return probe.TCPSocket.Host
	}
	return ""
}

// isOwnHost reads a host as kubelet does, to which loopback is the node's.
func (c Container) isOwnHost(host string) bool {
	if host == "" {
		return true
	}
	addr, _ := netip.ParseAddr(host)
	onNode := host == "localhost" || addr.IsLoopback() || host == c.pod.Status.HostIP
	return c.pod.Spec.HostNetwork && onNode
}

// ProbePort returns the port that a probe connects to. It is zero for a command, a nil probe, or a name that no port has.
func (c Container) ProbePort(probe *corev1.Probe) uint16 {
	switch {
	case probe == nil:
		return 0
	case probe.HTTPGet != nil:
		return c.port(probe.HTTPGet.Port)
	case probe.TCPSocket != nil:
		return c.port(probe.TCPSocket.Port)
	case probe.GRPC != nil:
		return uint16(probe.GRPC.Port)
	}
	return 0
}

func (c Container) port(port intstr.IntOrString) uint16 {
	for _, declared := range c.Ports {
		if port.Type == intstr.String && declared.Name == port.StrVal {
			return uint16(declared.ContainerPort)
		}
	}
	return uint16(port.IntValue())
}

// VitalPorts lists the ports of the probes that can get one of the pod's containers killed. The pod may be nil.
func VitalPorts(pod *corev1.Pod) []uint16 {
	var ports []uint16
	for _, c := range LongRunning(pod) {
		ports = append(ports, c.ProbePort(c.LivenessProbe), c.ProbePort(c.StartupProbe))
	}
	return ports
}

// KubeletPorts lists the pod's ports that kubelet connects to while the pod starts. The pod may be nil.
func KubeletPorts(pod *corev1.Pod) []uint16 {
	ports := VitalPorts(pod)
	for _, c := range LongRunning(pod) {
		ports = append(ports, c.ProbePort(c.ReadinessProbe))
		if c.Lifecycle != nil && c.Lifecycle.PostStart != nil && c.Lifecycle.PostStart.HTTPGet != nil {
			ports = append(ports, c.port(c.Lifecycle.PostStart.HTTPGet.Port))
		}
	}
	return ports
}

// LongestProbe is the longest timeout of the probes that connect to the pod, which may be nil.
func LongestProbe(pod *corev1.Pod) (longest time.Duration) {
	for _, c := range LongRunning(pod) {
		for _, probe := range []*corev1.Probe{c.StartupProbe, c.ReadinessProbe, c.LivenessProbe} {
			if c.ProbePort(probe) != 0 {
				longest = max(longest, time.Duration(probe.TimeoutSeconds)*time.Second)
			}
		}
	}
	return longest
}

// LongestSilence is how long the pod can take no connection before a probe kills one of its
// containers. Zero is no limit. The pod may be nil.
func LongestSilence(pod *corev1.Pod) time.Duration {
	var shortest time.Duration
	for _, c := range LongRunning(pod) {
		if c.ProbePort(c.LivenessProbe) == 0 && c.ProbePort(c.StartupProbe) == 0 {
			continue
		}
		longest := c.LongestFreeze(c.instance())
		if shortest == 0 || longest < shortest {
			shortest = longest
		}
	}
	return shortest
}

// instance returns the ID and start of the container that runs. One that kubelet has not reported has only just started.
func (c Container) instance() (containerID string, started time.Time) {
	for _, s := range slices.Concat(c.pod.Status.ContainerStatuses, c.pod.Status.InitContainerStatuses) {
		if s.Name == c.Name && s.State.Running != nil {
			_, id, _ := strings.Cut(s.ContainerID, "://")
			return id, s.State.Running.StartedAt.Time
		}
	}
	return "", time.Now()
}

// LongestFreeze is the longest that the container can be silent without a probe killing it. Zero is no limit.
// started is when the instance with that ID began to run.
func (c Container) LongestFreeze(containerID string, started time.Time) time.Duration {
	liveness := patience(c.LivenessProbe)
	if c.StartupProbe == nil || c.status(containerID).Started != nil && *c.status(containerID).Started {
		return liveness
	}
	// Until the startup probe has passed, its failures count from the start, and there is no liveness probe.
	delay := time.Duration(c.StartupProbe.InitialDelaySeconds) * time.Second
	left := max(delay+patience(c.StartupProbe)-time.Since(started), time.Millisecond)
	if liveness == 0 {
		return left
	}
	return min(left, liveness) // it may have passed a moment ago
}

// patience is the time from the start of a probe's first try to the failure that kills.
func patience(probe *corev1.Probe) time.Duration {
	if probe == nil {
		return 0
	}
	return time.Duration(int64(probe.FailureThreshold-1)*int64(probe.PeriodSeconds)+int64(probe.TimeoutSeconds)) * time.Second
}

// SlowestKill is how long after its start the liveness probe would end a container that hangs at once.
func (c Container) SlowestKill() time.Duration {
	if c.LivenessProbe == nil {
		return 0
	}
	grace := cmp.Or(c.LivenessProbe.TerminationGracePeriodSeconds, c.pod.Spec.TerminationGracePeriodSeconds, new(int64))
	seconds := int64(c.LivenessProbe.InitialDelaySeconds) + int64(c.LivenessProbe.PeriodSeconds) + *grace
	return patience(c.LivenessProbe) + time.Duration(seconds)*time.Second
}
