package cluster_test

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/kube"
)

// A trial is one side of a comparison: a namespace, and the puppet's template with the one annotation or with none.
type trial struct {
	*kube.Space
	t        *testing.T
	template *corev1.PodTemplateSpec
	main     *corev1.Container
	rekindle bool
}

func newTrial(t *testing.T, rekindle bool) *trial {
	tr := &trial{Space: kube.NewSpace(t), t: t, template: kube.Template(), rekindle: rekindle}
	tr.main = &tr.template.Spec.Containers[0]
	if !rekindle {
		tr.template.Annotations, tr.template.Spec.RuntimeClassName = nil, nil
	}
	return tr
}

// bothWays runs a scenario on plain runc and with Rekindle. A client must see the same, which is want.
func bothWays[T comparable](t *testing.T, want T, scenario func(*trial) T) {
	t.Parallel()
	for name, rekindle := range map[string]bool{"cold": false, "with Rekindle": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			assert.Equal(t, "what the client sees", scenario(newTrial(t, rekindle)), want)
		})
	}
}

// set gives the main container settings, if Rekindle runs it.
func (tr *trial) set(settings ...string) {
	if tr.rekindle {
		tr.template.Annotations[kube.ContainersKey] = "- {name: main, " + strings.Join(settings, ", ") + "}"
	}
}

func (tr *trial) run() *kube.Pod { return tr.Run(tr.template) }

func (tr *trial) pod(name string) *kube.Pod { return &kube.Pod{Space: tr.Space, Name: name} }

// reports waits until the pod is Ready and, if Rekindle runs it, has a condition with that reason.
func (tr *trial) reports(p *kube.Pod, kind corev1.PodConditionType, reason string, fragments ...string) *kube.Pod {
	tr.t.Helper()
	if tr.rekindle {
		status := corev1.ConditionFalse
		if reason == "Captured" || reason == "Restored" {
			status = corev1.ConditionTrue
		}
		p.Expect(kind, status, reason, fragments...).Expect(kube.Settled, "True", "NoFreezeAhead")
	}
	return p.Ready()
}

func (tr *trial) captured(p *kube.Pod) *kube.Pod { return tr.reports(p, kube.Checkpointed, "Captured") }
func (tr *trial) restored(p *kube.Pod) *kube.Pod { return tr.reports(p, kube.Restored, "Restored") }

// mount adds a volume to the pod, and mounts it at /NAME in the main container.
func (tr *trial) mount(name string, source corev1.VolumeSource) corev1.VolumeMount {
	mount := corev1.VolumeMount{Name: name, MountPath: "/" + name}
	tr.template.Spec.Volumes = append(tr.template.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: source})
	tr.main.VolumeMounts = append(tr.main.VolumeMounts, mount)
	return mount
}

func emptyDir() corev1.VolumeSource {
	return corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}
}

func hostPath(dir string) corev1.VolumeSource {
	return corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: dir}}
}

func configMap(name string) corev1.VolumeSource {
	return corev1.VolumeSource{
		ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: name}},
	}
}

// shell is a container that runs a script.
func shell(name, script string, mounts ...corev1.VolumeMount) corev1.Container {
	c := kube.Puppet(name, 8081)
	c.Command = []string{"sh", "-ec", script}
	c.Ports = nil
	c.ReadinessProbe = nil
	c.VolumeMounts = mounts
	return c
}

// ownLog leaves out the lines that say where clones came from.
func ownLog(log string) string {
	isOrigin := func(line string) bool { return strings.Contains(line, "rekindle: restored from snapshot ") }
	return strings.Join(slices.DeleteFunc(slices.Collect(strings.Lines(log)), isOrigin), "")
}
