package cluster_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/rekindle-dev/rekindle/test/testenv/observe"
)

func TestCheckpointOnRequest(t *testing.T) {
	s := newSpace(t)
	tmpl := template(warmProbe, httpLifecycle)
	tmpl.Annotations["rekindle.dev/snapshot"] = "manual"
	source := s.run(tmpl).expect(checkpointed, "False", "NotRequested").expect(settled, "True", "NoFreezeAhead").ready()
	for _, name := range []string{"first", "second"} {
		eval[*struct{}](source, "state = '"+name+"'")
		s.kubectl("annotate", "--overwrite", "pod", source.name, "rekindle.dev/checkpoint="+name)
		source.expect(checkpointed, "True", "Captured", name)
	}
	s.kubectl("annotate", "--overwrite", "pod", source.name, "rekindle.dev/checkpoint=Not/A/Name")
	source.expect(checkpointed, "False", "InvalidSettings", "rekindle.dev/checkpoint")
	equal(t, "events", eval[string](source, "' '.join(events[-4:])"), "checkpointing captured checkpointing captured")

	tmpl.Annotations = map[string]string{"rekindle.dev/restore-from": "first"}
	clone := s.run(tmpl).restored()
	equal(t, "state", eval[string](clone, "state + ' ' + events[-1]"), "first restored")

	s.kubectl("annotate", "pod", clone.name, "rekindle.dev/checkpoint=third")
	clone.expect(checkpointed, "True", "Captured", "third")
	tmpl.Annotations = map[string]string{"rekindle.dev/restore-from": "third"}
	equal(t, "token", s.run(tmpl).restored().token(), source.token())
}

func TestSeveralContainers(t *testing.T) {
	s := newSpace(t)
	tmpl := template()
	tmpl.Annotations[containersKey] = "- {name: main, " + httpLifecycle + "}\n- {name: sidecar, memory: Copy, " + warmProbe + "}"
	sidecar, bystander, setup := puppet("sidecar", 8081), puppet("bystander", 8082), puppet("setup", 8083)
	sidecar.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
	setup.Command, setup.ReadinessProbe = []string{"sh", "-c", "test ! -e /snapshot-control && echo $HOSTNAME > /data/name"}, nil
	setup.VolumeMounts = []corev1.VolumeMount{{Name: "data", MountPath: "/data"}}
	tmpl.Spec.Containers[0].VolumeMounts = setup.VolumeMounts
	tmpl.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
	tmpl.Spec.InitContainers, tmpl.Spec.Containers = []corev1.Container{setup, sidecar}, append(tmpl.Spec.Containers, bystander)

	source := s.run(tmpl).expect(checkpointed, "True", "Captured", `"main"`, `"sidecar"`)
	clone := s.run(tmpl).expect(restored, "True", "Restored", `"main"`, `"sidecar"`).ready()
	for port, wantSame := range map[int]bool{8080: true, 8081: true, 8082: false} {
		was, err := observe.Eval[string](t.Context(), source.server(port), "token")
		must(t, err)
		is, err := observe.Eval[string](t.Context(), clone.server(port), "token")
		must(t, err)
		if (was == is) != wantSame {
			t.Errorf("port %d: restored = %v, want %v", port, was == is, wantSame)
		}
	}
	equal(t, "what the init container wrote", eval[string](clone, "open('/data/name').read().strip()"), clone.name)

	tmpl.Spec.InitContainers[1].Env = []corev1.EnvVar{{Name: "LOG_LEVEL", Value: "debug"}}
	s.run(tmpl).expect(restored, "False", "SnapshotMismatch", `"sidecar"`, "env LOG_LEVEL differs")
}

func TestDefaultContainer(t *testing.T) {
	s := newSpace(t)
	tmpl := template()
	tmpl.Spec.Containers = append([]corev1.Container{puppet("proxy", 8081)}, tmpl.Spec.Containers...)
	tmpl.Annotations["kubectl.kubernetes.io/default-container"] = "main"
	s.run(tmpl).expect(checkpointed, "True", "Captured", `"main"`)
	snapshots, err := observe.Snapshots(t.Context(), s.name)
	if err != nil || len(snapshots) != 1 || snapshots[0].Container != "main" {
		t.Errorf("snapshots = %+v, %v; want one of main", snapshots, err)
	}
}

func TestPodsThatAreNotCapturedAreToldWhy(t *testing.T) {
	s := newSpace(t)
	podName := corev1.EnvVar{Name: "POD_NAME", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.name"}}}
	cases := []struct {
		change   func(*corev1.PodTemplateSpec, *corev1.Container)
		reason   string
		fragment string
		others   []string
	}{
		{func(_ *corev1.PodTemplateSpec, c *corev1.Container) { c.ReadinessProbe = nil }, "NoReadinessProbe", "add a readinessProbe", []string{"NoSnapshot"}},
		{func(_ *corev1.PodTemplateSpec, c *corev1.Container) { c.Env = []corev1.EnvVar{podName} }, "PerPodValue", "env POD_NAME", []string{"NoSnapshot"}},
		{func(p *corev1.PodTemplateSpec, _ *corev1.Container) { p.Spec.RuntimeClassName = nil }, "WrongRuntime", "runtimeClassName", nil},
		{func(p *corev1.PodTemplateSpec, _ *corev1.Container) { p.Spec.HostPID = true }, "Unsupported", "hostPID", nil},
		{func(p *corev1.PodTemplateSpec, _ *corev1.Container) { p.Annotations[containersKey] = "- name: mian" }, "InvalidSettings", `"main"`, nil},
		{func(p *corev1.PodTemplateSpec, _ *corev1.Container) {
			p.Annotations[containersKey] = "- {name: main, checkpointReadinessProbe: {file: {path: relative}}}"
		}, "InvalidCheckpointReadinessProbe", "file.path", nil},
		{func(p *corev1.PodTemplateSpec, c *corev1.Container) {
			setUp(p, "big = os.urandom(500 << 20)")
			c.StartupProbe = &corev1.Probe{ProbeHandler: c.ReadinessProbe.ProbeHandler, PeriodSeconds: 1, FailureThreshold: 120}
			c.LivenessProbe = &corev1.Probe{ProbeHandler: c.ReadinessProbe.ProbeHandler, FailureThreshold: 1, PeriodSeconds: 60}
		}, "FreezeTooLong", "liveness", []string{"NoSnapshot", "WaitingForCheckpointReadiness"}},
	}
	var pods []*pod
	for _, c := range cases {
		tmpl := template()
		c.change(tmpl, &tmpl.Spec.Containers[0])
		pods = append(pods, s.run(tmpl))
	}
	for i, c := range cases {
		pods[i].expect(checkpointed, "False", c.reason, c.fragment).expect(settled, "True", "NoFreezeAhead").ready()
		for _, event := range pods[i].awaitEvents(append(c.others, c.reason)...) {
			if event.Reason == c.reason && (event.Type != corev1.EventTypeWarning || !strings.Contains(event.Message, c.fragment)) {
				t.Errorf("event = %s %q, want a warning with %q", event.Type, event.Message, c.fragment)
			}
		}
	}
}

func TestKubeletsOwnVolumes(t *testing.T) {
	s := newSpace(t)
	s.kubectl("create", "configmap", "settings", "--from-literal=level=info")
	s.kubectl("create", "serviceaccount", "other")
	tmpl := template("perPodEnv: [POD_IP]")
	main := &tmpl.Spec.Containers[0]
	main.Env = []corev1.EnvVar{
		{Name: "POD_IP", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "status.podIP"}}},
		{Name: "KIND", Value: "pod"},
	}
	main.VolumeMounts = []corev1.VolumeMount{{Name: "settings", MountPath: "/settings"}, {Name: "settings", MountPath: "/level", SubPath: "level"}}
	tmpl.Spec.Volumes = []corev1.Volume{{Name: "settings", VolumeSource: corev1.VolumeSource{
		ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: "settings"}},
	}}}
	setUp(tmpl, "held = [open(path) for path in ('/var/run/secrets/kubernetes.io/serviceaccount/token', '/settings/level', '/level')]")
	s.run(tmpl).captured()
	equal(t, "held files are the clone's own", eval[bool](s.run(tmpl).restored(), "all(f.read() == open(f.name).read() for f in held)"), true)

	other := tmpl.DeepCopy()
	other.Spec.ServiceAccountName = "other"
	s.run(other).expect(restored, "False", "SnapshotMismatch", "service account differs")

	s.kubectl("create", "configmap", "changed", "--from-literal=level=debug")
	tmpl.Spec.Volumes[0].ConfigMap.Name = "changed"
	s.run(tmpl).expect(restored, "False", "SnapshotMismatch", "content of /settings differs", "content of /level differs")
}
