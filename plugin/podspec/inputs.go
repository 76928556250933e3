package podspec

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/rekindle-dev/rekindle/plugin/snapshot/fingerprint"
)

// Inputs describes where the data in the container's volumes comes from, which the runtime cannot
// see: what backs a volume that outlives the pod, and the init containers that fill an emptyDir.
func (c Container) Inputs() fingerprint.Fingerprint {
	inputs := fingerprint.Fingerprint{}
	for _, mount := range c.VolumeMounts {
		source := c.Volume(mount.Name)
		switch {
		case source.EmptyDir != nil:
			for _, init := range c.pod.Spec.InitContainers {
				writes := func(m corev1.VolumeMount) bool { return m.Name == mount.Name && !m.ReadOnly }
				if init.Name != c.Name && slices.ContainsFunc(init.VolumeMounts, writes) {
					inputs[fingerprint.InitContainer(init.Name)] = c.describeInit(init)
				}
			}
		case !fromKubelet(source):
			inputs[fingerprint.VolumeAt(mount.MountPath)] = fingerprint.AutomaticPart(struct {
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
		source := c.Volume(mount.Name)
		if source.ConfigMap != nil || source.Secret != nil || source.Projected != nil {
			sources = append(sources, source)
		}
	}
	return fingerprint.AutomaticPart(struct {
		Container countedInit
		Sources   []corev1.VolumeSource
	}{countedInit{Image: init.Image, Command: init.Command, Args: init.Args, EnvFrom: init.EnvFrom, Env: init.Env}, sources})
}

// countedInit is what counts of an init container. Its JSON is hashed, so it never changes, and two fields stay empty.
type countedInit struct {
	Name      string                 `json:"name"`
	Image     string                 `json:"image,omitempty"`
	Command   []string               `json:"command,omitempty"`
	Args      []string               `json:"args,omitempty"`
	EnvFrom   []corev1.EnvFromSource `json:"envFrom,omitempty"`
	Env       []corev1.EnvVar        `json:"env,omitempty"`
	Resources struct{}               `json:"resources"`
}

// fromKubelet reports whether kubelet writes the volume's files, from objects of the API.
func fromKubelet(source corev1.VolumeSource) bool {
	return source.ConfigMap != nil || source.Secret != nil || source.Projected != nil || source.DownwardAPI != nil
}
