// Package podspec answers questions about a Pod object: its containers, probes and volumes. It does no I/O.
package podspec

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Container is one container of a pod, as the API server describes it.
type Container struct {
	*corev1.Container
	pod *corev1.Pod
}

// LongRunning lists a pod's containers and then its native sidecars, but not its ordinary init containers.
// The pod may be nil.
func LongRunning(pod *corev1.Pod) []Container {
	if pod == nil {
		return nil
	}
	var containers []Container
	for i := range pod.Spec.Containers {
		containers = append(containers, Container{&pod.Spec.Containers[i], pod})
	}
	for i, c := range pod.Spec.InitContainers {
		if c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways {
			containers = append(containers, Container{&pod.Spec.InitContainers[i], pod})
		}
	}
	return containers
}

// Names names the containers of LongRunning.
func Names(pod *corev1.Pod) (names []string) {
	for _, c := range LongRunning(pod) {
		names = append(names, c.Name)
	}
	return names
}

// Find looks among the containers of LongRunning. The pod may be nil.
func Find(pod *corev1.Pod, name string) (Container, bool) {
	for _, c := range LongRunning(pod) {
		if c.Name == name {
			return c, true
		}
	}
	return Container{}, false
}

// NamedPorts returns the TCP ports that settings may name.
func (c Container) NamedPorts() map[string]uint16 {
	ports := map[string]uint16{}
	for _, port := range c.Ports {
		if port.Name != "" && cmp.Or(port.Protocol, corev1.ProtocolTCP) == corev1.ProtocolTCP {
			ports[port.Name] = uint16(port.ContainerPort)
		}
	}
	return ports
}

// IsSidecar reports whether it is among the init containers.
func (c Container) IsSidecar() bool {
	return slices.ContainsFunc(c.pod.Spec.InitContainers, func(init corev1.Container) bool { return init.Name == c.Name })
}

// Probed reports whether being Ready says anything about the application.
func (c Container) Probed() bool { return c.ReadinessProbe != nil || c.StartupProbe != nil }

// Ready reports whether the instance with that ID is Ready.
func (c Container) Ready(containerID string) bool { return c.status(containerID).Ready }

// status is zero for an instance that kubelet has not reported.
func (c Container) status(containerID string) corev1.ContainerStatus {
	for _, s := range slices.Concat(c.pod.Status.ContainerStatuses, c.pod.Status.InitContainerStatuses) {
		if strings.HasSuffix(s.ContainerID, "://"+containerID) {
			return s
		}
	}
	return corev1.ContainerStatus{}
}

// Finished reports whether the container has exited for good, which its pod need not have.
func (c Container) Finished() bool {
	policy := c.pod.Spec.RestartPolicy
	return c.RestartPolicy == nil && slices.ContainsFunc(c.pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool {
		exit := s.State.Terminated
		if s.Name != c.Name || exit == nil {
			return false
		}
		return policy == corev1.RestartPolicyNever || policy == corev1.RestartPolicyOnFailure && exit.ExitCode == 0
	})
}

// Volume returns the source of one of the pod's volumes.
func (c Container) Volume(name string) corev1.VolumeSource {
	for _, v := range c.pod.Spec.Volumes {
		if v.Name == name {
			return v.VolumeSource
		}
	}
	return corev1.VolumeSource{}
}

// NamedPorts returns those of all the pod's containers.
func NamedPorts(pod *corev1.Pod) map[string]uint16 {
	ports := map[string]uint16{}
	for _, c := range LongRunning(pod) {
		maps.Copy(ports, c.NamedPorts())
	}
	return ports
}
