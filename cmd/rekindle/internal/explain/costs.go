package explain

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/podspec"
)

func (e *Explanation) noteDevices(c podspec.Container, chosen settings.Container) {
	for _, resource := range slices.Sorted(maps.Keys(c.Resources.Limits)) {
		if podspec.IsGPU(resource) {
			e.noteGPU(c, resource, chosen)
		} else if strings.Contains(string(resource), "/") {
			e.note("container %q: if %s is a device, holding it open prevents a capture", c.Name, resource)
		}
	}
	if len(c.VolumeDevices) > 0 || len(c.Resources.Claims) > 0 && chosen.GPU != settings.GPUCheckpoint {
		e.note("container %q: holding a claimed device open prevents a capture, unless gpu: Checkpoint can save it", c.Name)
	}
	if chosen.GPU == settings.GPUCheckpoint {
		e.note("container %q: gpu: Checkpoint is experimental. Its memory limit must have room for all that is on the GPU, "+
			"and with PyTorch or cuRAND it needs allow: [SharedRandom]", c.Name)
	}
}

func (e *Explanation) noteGPU(c podspec.Container, resource corev1.ResourceName, chosen settings.Container) {
	const later = "the GPU must be unopened at the capture. Give it a checkpointReadinessProbe that passes before that, " +
		"and open the GPU in postCheckpoint and postRestore"
	count := c.Resources.Limits[resource]
	name := string(resource)
	e.note("container %q: %s must reach it through CDI or as device nodes; `rekindle doctor` on the node checks that", c.Name, name)
	switch {
	case !strings.HasPrefix(name, "nvidia.com/") || strings.HasPrefix(name, "nvidia.com/mig-"):
		e.note("container %q: %s. gpu: Checkpoint cannot save %s", c.Name, later, name)
	case chosen.GPU != settings.GPUCheckpoint:
		e.note("container %q: %s. Or set gpu: Checkpoint", c.Name, later)
	case count.Value() > 1:
		e.note("container %q: the state of several GPUs takes driver 590, and a start by cuda-checkpoint --launch-job", c.Name)
	}
}

func (e *Explanation) noteVolumes(c podspec.Container, chosen settings.Container) {
	for _, v := range c.Facts(chosen).Volumes {
		scratch := c.Volume(v.Name).EmptyDir != nil
		switch {
		case slices.Contains(chosen.IgnoreVolumes, v.Name) || slices.Contains(chosen.IgnoreVolumes, v.Path):
		case !v.ReadOnly && !v.Block && !scratch:
			e.note("container %q: the volume at %s is not captured. A pod starts cold once it has changed. "+
				"A program that writes there while it starts, or holds a file open for that, as a database does, is never captured",
				c.Name, v.Path)
		case scratch && len(v.Writers) > 0:
			e.note("container %q: a write by container %q to the volume at %s, while this one starts, prevents a capture",
				c.Name, v.Writers[0], v.Path)
		}
	}
	for _, mount := range c.VolumeMounts {
		if mount.SubPathExpr != "" && c.Volume(mount.Name).EmptyDir == nil {
			e.note("container %q: pods share a snapshot only if the subPathExpr at %s gives them one directory, "+
				"or the volume is in ignoreVolumes", c.Name, mount.MountPath)
		}
	}
}

// notePod names the costs that are not those of one selected container.
func (e *Explanation) notePod(pod *corev1.Pod, selected []string) {
	if pod.Spec.HostNetwork {
		e.note("with hostNetwork, a clone needs its source's ports to be free on the node")
	}
	for _, c := range podspec.LongRunning(pod) {
		if !slices.Contains(selected, c.Name) && c.Probed() {
			e.note("container %q starts cold, and the pod is not Ready before it is; to restore it too, list it in %s",
				c.Name, settings.AnnotationContainers)
		}
	}
	for _, init := range pod.Spec.InitContainers {
		if init.RestartPolicy == nil {
			e.note("init container %q runs before every restore. If it fills a volume, it must write the same in every pod", init.Name)
		}
	}
	if ptr.Deref(pod.Spec.EnableServiceLinks, true) {
		e.suggest(Change{
			Setting: "enableServiceLinks: false", apply: func(p *patch) { p.Spec.EnableServiceLinks = new(false) },
			Means: "it finds Services by name, and not by their variables. " +
				"Otherwise each new Service in the namespace costs a cold start",
		})
	}
}
