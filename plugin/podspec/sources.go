package podspec

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// rootCA is the ConfigMap that admission adds to nearly every pod.
const rootCA = "kube-root-ca.crt"

// A Source is a ConfigMap or a Secret that a container reads.
type Source struct{ Kind, Name string }

// Sources lists those of its variables and volumes, sorted. ignored has the names or paths of volumes to leave out.
func (c Container) Sources(ignored []string) (sources []Source) {
	configMap := func(name string) { sources = append(sources, Source{"ConfigMap", name}) }
	secret := func(name string) { sources = append(sources, Source{"Secret", name}) }
	for _, from := range c.EnvFrom {
		if from.ConfigMapRef != nil {
			configMap(from.ConfigMapRef.Name)
		}
		if from.SecretRef != nil {
			secret(from.SecretRef.Name)
		}
	}
	for _, env := range c.Env {
		if env.ValueFrom != nil && env.ValueFrom.ConfigMapKeyRef != nil {
			configMap(env.ValueFrom.ConfigMapKeyRef.Name)
		}
		if env.ValueFrom != nil && env.ValueFrom.SecretKeyRef != nil {
			secret(env.ValueFrom.SecretKeyRef.Name)
		}
	}
	for _, mount := range c.VolumeMounts {
		if !slices.Contains(ignored, mount.Name) && !slices.Contains(ignored, mount.MountPath) {
			sources = append(sources, sourcesOf(c.Volume(mount.Name))...)
		}
	}
	slices.SortFunc(sources, func(a, b Source) int { return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name)) })
	return slices.Compact(sources)
}

func sourcesOf(v corev1.VolumeSource) (sources []Source) {
	switch {
	case v.ConfigMap != nil:
		return []Source{{"ConfigMap", v.ConfigMap.Name}}
	case v.Secret != nil:
		return []Source{{"Secret", v.Secret.SecretName}}
	case v.Projected == nil:
		return nil
	}
	for _, part := range v.Projected.Sources {
		if part.ConfigMap != nil && part.ConfigMap.Name != rootCA {
			sources = append(sources, Source{"ConfigMap", part.ConfigMap.Name})
		}
		if part.Secret != nil {
			sources = append(sources, Source{"Secret", part.Secret.Name})
		}
	}
	return sources
}
