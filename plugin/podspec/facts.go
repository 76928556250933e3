package podspec

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/rekindle-dev/rekindle/internal/disk"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
)

// StandInAnnotation marks the pod of a bake's Job. Its value is the kind of the workload that the pod stands in for.
const StandInAnnotation = "bake.rekindle.dev/stand-in"

// DoesJob reports whether a pod begins its work unasked, as a Job's does.
func DoesJob(labels, annotations map[string]string) bool {
	if kind := annotations[StandInAnnotation]; kind != "" {
		return kind == "Job" || kind == "CronJob"
	}
	return labels[batchv1.JobNameLabel]+labels["job-name"] != ""
}

// Ordinal returns what tells a pod from its replicas and passes to the pod that replaces it, or "".
func Ordinal(labels, annotations map[string]string, hostname string) string {
	if name := labels[appsv1.StatefulSetPodNameLabel]; name != "" {
		return name
	}
	// An indexed Job's hostname also has the Job's name, which is new for each run of a CronJob.
	if index := annotations[batchv1.JobCompletionIndexAnnotation]; index != "" {
		return "index " + index
	}
	return hostname
}

// QualifiedOrdinal adds to a pod's Ordinal the rest of the name that it may remember.
func QualifiedOrdinal(pod *corev1.Pod) string {
	ordinal := Ordinal(pod.Labels, pod.Annotations, pod.Spec.Hostname)
	if ordinal != pod.Spec.Hostname || ordinal == "" || pod.Spec.Subdomain == "" {
		return ordinal
	}
	return fmt.Sprint(ordinal, ".", pod.Spec.Subdomain, " ", ptr.Deref(pod.Spec.SetHostnameAsFQDN, false))
}

// Facts returns what the pod's spec tells the rules.
func (c Container) Facts(chosen settings.Container) snapshot.Facts {
	pod := c.pod
	_, static := pod.Annotations[corev1.MirrorPodAnnotationKey]
	facts := snapshot.Facts{
		Declared:      true,
		Static:        static,
		Workload:      Workload(pod),
		Outline:       c.Outline(),
		Probed:        c.Probed(),
		PostStart:     c.Lifecycle != nil && c.Lifecycle.PostStart != nil,
		Job:           DoesJob(pod.Labels, pod.Annotations),
		Bake:          pod.Annotations[StandInAnnotation] != "",
		Neighbours:    len(LongRunning(pod)) > 1,
		Stdin:         c.Stdin,
		OwnCommands:   c.ownCommands(),
		Volumes:       c.volumes(),
		PerPod:        c.Derived(chosen),
		UserNamespace: pod.Spec.HostUsers != nil && !*pod.Spec.HostUsers,
		HostPID:       pod.Spec.HostPID,
		HostNetwork:   pod.Spec.HostNetwork,
	}
	if settings.KeepsState(pod.Annotations) {
		facts.Downward = c.downwardVariables()
		facts.WrittenCommand = snapshot.CommandOf(slices.Concat(c.Command, []string{""}, c.Args))
	}
	facts.ProbedElsewhere = facts.Probed && len(c.OwnProbes()) == 0
	for _, resource := range slices.Sorted(maps.Keys(c.Resources.Limits)) {
		if IsGPU(resource) {
			facts.GPUs = append(facts.GPUs, string(resource))
		}
	}
	return facts
}

// IsGPU goes by the names that the vendors' device plugins use.
func IsGPU(resource corev1.ResourceName) bool {
	return strings.Contains(string(resource), "gpu") || strings.HasPrefix(string(resource), "nvidia.com/")
}

func (c Container) volumes() []snapshot.PodVolume {
	var volumes []snapshot.PodVolume
	for _, mount := range c.VolumeMounts {
		source := c.Volume(mount.Name)
		volumes = append(volumes, snapshot.PodVolume{
			Name:     mount.Name,
			Path:     path.Join("/", mount.MountPath),
			SubPath:  mount.SubPath,
			ReadOnly: mount.ReadOnly || fromKubelet(source) || source.Image != nil,
			PerPod:   source.CSI != nil || source.Ephemeral != nil,
			Writers:  c.otherWriters(mount),
		})
	}
	for _, device := range c.VolumeDevices {
		volumes = append(volumes, snapshot.PodVolume{Name: device.Name, Path: path.Join("/", device.DevicePath), Block: true})
	}
	return volumes
}

// otherWriters names the containers that can write to what a mount shows, while this one runs.
func (c Container) otherWriters(own corev1.VolumeMount) []string {
	reaches := func(other corev1.VolumeMount) bool {
		overlaps := disk.Contains(other.SubPath, own.SubPath) || disk.Contains(own.SubPath, other.SubPath)
		return other.Name == own.Name && !other.ReadOnly && overlaps
	}
	var writers []string
	for _, other := range LongRunning(c.pod) {
		if other.Name != c.Name && slices.ContainsFunc(other.VolumeMounts, reaches) {
			writers = append(writers, other.Name)
		}
	}
	// A sidecar runs beside the init containers that follow it.
	inits := c.pod.Spec.InitContainers
	at := slices.IndexFunc(inits, func(init corev1.Container) bool { return init.Name == c.Name })
	if at >= 0 {
		for _, later := range inits[at+1:] {
			if later.RestartPolicy == nil && slices.ContainsFunc(later.VolumeMounts, reaches) {
				writers = append(writers, later.Name)
			}
		}
	}
	return writers
}
