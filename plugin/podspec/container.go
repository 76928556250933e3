package podspec

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/fingerprint"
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
		return s.Name == c.Name && exit != nil && (policy == corev1.RestartPolicyNever || policy == corev1.RestartPolicyOnFailure && exit.ExitCode == 0)
	})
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
	return patience(c.LivenessProbe) + time.Duration(int64(c.LivenessProbe.InitialDelaySeconds)+int64(c.LivenessProbe.PeriodSeconds)+*grace)*time.Second
}

// Derived names the parts of the fingerprint that are made from the pod's own name, UID or IP.
func (c Container) Derived(chosen settings.Container) []fingerprint.ID {
	// A StatefulSet's pod passes its name on to the one that replaces it, which alone restores its snapshot.
	nameLasts := c.pod.Labels[appsv1.StatefulSetPodNameLabel] != "" && !chosen.Allows(settings.SharedHostname)
	var variables []string
	refersToOne := func(text string) bool {
		text = strings.ReplaceAll(text, "$$", "") // the escape for a $
		return slices.ContainsFunc(variables, func(name string) bool { return strings.Contains(text, "$("+name+")") })
	}
	for _, env := range c.Env {
		derived := refersToOne(env.Value) || (env.ValueFrom != nil && c.perPod(env.ValueFrom.FieldRef, nameLasts))
		// The last of a name wins.
		variables = slices.DeleteFunc(variables, func(name string) bool { return name == env.Name })
		if derived {
			variables = append(variables, env.Name)
		}
	}
	var parts []fingerprint.ID
	for _, name := range variables {
		parts = append(parts, fingerprint.Env(name))
	}
	if slices.ContainsFunc(slices.Concat(c.Command, c.Args), refersToOne) {
		parts = append(parts, fingerprint.Command)
	}
	for _, mount := range c.VolumeMounts {
		if slices.ContainsFunc(c.downwardFiles(mount.Name), func(file corev1.DownwardAPIVolumeFile) bool {
			return c.perPod(file.FieldRef, nameLasts) && within(file.Path, mount.SubPath)
		}) {
			parts = append(parts, fingerprint.Content(mount.MountPath))
		}
	}
	return parts
}

// within reports whether a mount of subPath shows the file. An empty subPath is the whole volume.
func within(file, subPath string) bool {
	rel, err := filepath.Rel(subPath, file)
	return err == nil && filepath.IsLocal(rel)
}

func (c Container) perPod(field *corev1.ObjectFieldSelector, nameLasts bool) bool {
	if field == nil {
		return false
	}
	switch field.FieldPath {
	case "metadata.name":
		return !nameLasts
	case "metadata.uid":
		return true
	case "status.podIP", "status.podIPs":
		return !c.pod.Spec.HostNetwork
	}
	return false
}

func (c Container) downwardFiles(volumeName string) (files []corev1.DownwardAPIVolumeFile) {
	switch v := c.Volume(volumeName); {
	case v.DownwardAPI != nil:
		files = v.DownwardAPI.Items
	case v.Projected != nil:
		for _, source := range v.Projected.Sources {
			if source.DownwardAPI != nil {
				files = append(files, source.DownwardAPI.Items...)
			}
		}
	}
	return files
}
