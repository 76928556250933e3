package podspec

import (
	"path/filepath"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/rekindle-dev/rekindle/plugin/api/settings"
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
	v := c.Volume(volumeName)
	switch {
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
