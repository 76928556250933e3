package podspec

import (
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/rekindle-dev/rekindle/internal/disk"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/fingerprint"
)

// Derived names the parts of the fingerprint that are made from the pod's own name, UID or IP.
func (c Container) Derived(chosen settings.Container) []fingerprint.ID {
	// A StatefulSet's pod passes its name on to the one that replaces it, which alone restores its snapshot.
	nameLasts := c.pod.Labels[appsv1.StatefulSetPodNameLabel] != "" && !chosen.Allows(settings.SharedHostname)
	variables := c.variablesFrom(func(source *corev1.EnvVarSource) bool { return c.perPod(source.FieldRef, nameLasts) })
	var parts []fingerprint.ID
	for _, name := range variables {
		parts = append(parts, fingerprint.Env(name))
	}
	if slices.ContainsFunc(slices.Concat(c.Command, c.Args), func(arg string) bool { return refersTo(arg, variables) }) {
		parts = append(parts, fingerprint.Command)
	}
	for _, mount := range c.VolumeMounts {
		if slices.ContainsFunc(c.downwardFiles(mount.Name), func(file corev1.DownwardAPIVolumeFile) bool {
			return c.perPod(file.FieldRef, nameLasts) && disk.Contains(mount.SubPath, file.Path)
		}) {
			parts = append(parts, fingerprint.Content(mount.MountPath))
		}
	}
	return parts
}

// NodeVariables names those that are made from the node's name or address.
func (c Container) NodeVariables() []string {
	return c.variablesFrom(func(source *corev1.EnvVarSource) bool {
		field := ptr.Deref(source.FieldRef, corev1.ObjectFieldSelector{})
		isPodIP := strings.HasPrefix(field.FieldPath, "status.podIP")
		return field.FieldPath == "spec.nodeName" || strings.HasPrefix(field.FieldPath, "status.hostIP") ||
			isPodIP && c.pod.Spec.HostNetwork
	})
}

// downwardVariables names those that are made from anything of the pod's own, its limits too.
func (c Container) downwardVariables() []string {
	return c.variablesFrom(func(source *corev1.EnvVarSource) bool {
		return source.FieldRef != nil || source.ResourceFieldRef != nil
	})
}

// variablesFrom names those that are made from a wanted source, or from such a variable.
func (c Container) variablesFrom(wanted func(*corev1.EnvVarSource) bool) (variables []string) {
	for _, env := range c.Env {
		derived := refersTo(env.Value, variables) || env.ValueFrom != nil && wanted(env.ValueFrom)
		// The last of a name wins.
		variables = slices.DeleteFunc(variables, func(name string) bool { return name == env.Name })
		if derived {
			variables = append(variables, env.Name)
		}
	}
	return variables
}

func refersTo(text string, variables []string) bool {
	text = strings.ReplaceAll(text, "$$", "") // the escape for a $
	return slices.ContainsFunc(variables, func(name string) bool { return strings.Contains(text, "$("+name+")") })
}

func (c Container) perPod(field *corev1.ObjectFieldSelector, nameLasts bool) bool {
	if field == nil {
		return false
	}
	switch field.FieldPath {
	case "metadata.name":
		return !nameLasts
	case "metadata.uid", "metadata.annotations": // kubelet adds the time at which it saw the pod to those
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
