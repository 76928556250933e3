package podspec

import (
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/rekindle-dev/rekindle/plugin/snapshot/fingerprint"
)

// Inputs describes where the data in the container's volumes comes from, which the runtime cannot
// see: what backs a volume that outlives the pod, and the init containers that fill an emptyDir.
func (c Container) Inputs() fingerprint.Fingerprint {
	inputs := fingerprint.Fingerprint{}
	for _, mount := range c.VolumeMounts {
		source := c.volume(mount.Name)
		switch {
		case source.EmptyDir != nil:
			for _, init := range c.pod.Spec.InitContainers {
				writes := func(m corev1.VolumeMount) bool { return m.Name == mount.Name && !m.ReadOnly }
				if init.Name != c.Name && slices.ContainsFunc(init.VolumeMounts, writes) {
					inputs["init container "+init.Name] = c.describeInit(init)
				}
			}
		case source.ConfigMap == nil && source.Secret == nil && source.Projected == nil && source.DownwardAPI == nil:
			inputs[fingerprint.VolumeAt(mount.MountPath)] = automatic(struct {
				Source               corev1.VolumeSource
				SubPath, SubPathExpr string
			}{source, mount.SubPath, mount.SubPathExpr})
		}
	}
	return inputs
}

// describeInit has the names of its ConfigMaps and Secrets, so that two releases of one chart do not share a key.
func (c Container) describeInit(init corev1.Container) fingerprint.Part {
	var sources []corev1.VolumeSource
	for _, mount := range init.VolumeMounts {
		if source := c.volume(mount.Name); source.ConfigMap != nil || source.Secret != nil || source.Projected != nil {
			sources = append(sources, source)
		}
	}
	return automatic(struct {
		Container corev1.Container
		Sources   []corev1.VolumeSource
	}{corev1.Container{Image: init.Image, Command: init.Command, Args: init.Args, Env: init.Env, EnvFrom: init.EnvFrom}, sources})
}

func automatic[T any](value T) fingerprint.Part {
	encoded, _ := json.Marshal(value) // the API's types always encode
	return fingerprint.AutomaticPart(encoded)
}

func (c Container) volume(name string) corev1.VolumeSource {
	for _, v := range c.pod.Spec.Volumes {
		if v.Name == name {
			return v.VolumeSource
		}
	}
	return corev1.VolumeSource{}
}
