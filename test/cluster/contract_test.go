package cluster_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/kube"
	"github.com/rekindle-dev/rekindle/test/testenv/observe"
)

func TestCheckpointOnRequest(t *testing.T) {
	s := kube.NewSpace(t)
	tmpl := kube.Template(kube.WarmProbe, kube.HTTPLifecycle)
	tmpl.Annotations["rekindle.dev/snapshot"] = "manual"
	source := s.Run(tmpl).Expect(kube.Checkpointed, "False", "NotRequested").Expect(kube.Settled, "True", "NoFreezeAhead").Ready()
	for _, name := range []string{"first", "second"} {
		kube.Eval[*struct{}](source, "state = '"+name+"'")
		s.Kubectl("annotate", "--overwrite", "pod", source.Name, "rekindle.dev/checkpoint="+name)
		source.Expect(kube.Checkpointed, "True", "Captured", name)
	}
	s.Kubectl("annotate", "--overwrite", "pod", source.Name, "rekindle.dev/checkpoint=Not/A/Name")
	source.Expect(kube.Checkpointed, "False", "InvalidSettings", "rekindle.dev/checkpoint")
	assert.Equal(t, "events", kube.Eval[string](source, "' '.join(events[-4:])"), "checkpointing captured checkpointing captured")

	tmpl.Annotations = map[string]string{"rekindle.dev/restore-from": "first"}
	clone := s.Run(tmpl).Restored()
	assert.Equal(t, "state", kube.Eval[string](clone, "state + ' ' + events[-1]"), "first restored")

	s.Kubectl("annotate", "pod", clone.Name, "rekindle.dev/checkpoint=third")
	clone.Expect(kube.Checkpointed, "True", "Captured", "third")
	tmpl.Annotations = map[string]string{"rekindle.dev/restore-from": "third"}
	assert.Equal(t, "token", s.Run(tmpl).Restored().Token(), source.Token())
}

func TestSeveralContainers(t *testing.T) {
	t.Parallel()
	s := kube.NewSpace(t)
	tmpl := kube.Template()
	tmpl.Annotations[kube.ContainersKey] = "- {name: main, " + kube.HTTPLifecycle + "}\n" +
		"- {name: sidecar, memory: Copy, " + kube.WarmProbe + "}"
	sidecar := kube.Puppet("sidecar", 8081)
	unselected := kube.Puppet("unselected", 8082)
	setup := kube.Puppet("setup", 8083)
	sidecar.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
	setup.Command = []string{"sh", "-c", "test ! -e /snapshot-control && echo ready > /data/state"}
	setup.ReadinessProbe = nil
	setup.VolumeMounts = []corev1.VolumeMount{{Name: "data", MountPath: "/data"}}
	tmpl.Spec.Containers[0].VolumeMounts = setup.VolumeMounts
	tmpl.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
	tmpl.Spec.InitContainers = []corev1.Container{setup, sidecar}
	tmpl.Spec.Containers = append(tmpl.Spec.Containers, unselected)

	source := s.Run(tmpl).Expect(kube.Checkpointed, "True", "Captured", `"main"`, `"sidecar"`)
	clone := s.Run(tmpl).Expect(kube.Restored, "True", "Restored", `"main"`, `"sidecar"`).Ready()
	for port, wantSame := range map[int]bool{8080: true, 8081: true, 8082: false} {
		was, err := observe.Eval[string](t.Context(), source.Server(port), "token")
		assert.Must(t, err)
		is, err := observe.Eval[string](t.Context(), clone.Server(port), "token")
		assert.Must(t, err)
		if (was == is) != wantSame {
			t.Errorf("port %d: restored = %v, want %v", port, was == is, wantSame)
		}
	}
	assert.Equal(t, "what the init container wrote", kube.Eval[string](clone, "open('/data/state').read().strip()"), "ready")

	tmpl.Spec.InitContainers[1].Env = []corev1.EnvVar{{Name: "LOG_LEVEL", Value: "debug"}}
	s.Run(tmpl).Expect(kube.Restored, "False", "SnapshotMismatch", `"sidecar"`, "env LOG_LEVEL differs")
}

func TestDefaultContainer(t *testing.T) {
	t.Parallel()
	s := kube.NewSpace(t)
	tmpl := kube.Template()
	tmpl.Spec.Containers = append([]corev1.Container{kube.Puppet("proxy", 8081)}, tmpl.Spec.Containers...)
	tmpl.Annotations["kubectl.kubernetes.io/default-container"] = "main"
	s.Run(tmpl).Expect(kube.Checkpointed, "True", "Captured", `"main"`)
	snapshots, err := observe.Snapshots(t.Context(), s.Name)
	if err != nil || len(snapshots) != 1 || snapshots[0].Container != "main" {
		t.Errorf("snapshots = %+v, %v; want one of main", snapshots, err)
	}
}

func TestPodsThatAreNotCapturedAreToldWhy(t *testing.T) {
	s := kube.NewSpace(t)
	podName := corev1.EnvVar{
		Name:      "POD_NAME",
		ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.name"}},
	}
	cases := []struct {
		change   func(*corev1.PodTemplateSpec, *corev1.Container)
		reason   string
		fragment string
		others   []string
	}{
		{
			func(_ *corev1.PodTemplateSpec, c *corev1.Container) { c.ReadinessProbe = nil },
			"NoReadinessProbe",
			"add a readinessProbe",
			[]string{"NoSnapshot"},
		},
		{
			func(_ *corev1.PodTemplateSpec, c *corev1.Container) { c.Env = []corev1.EnvVar{podName} },
			"PerPodValue",
			"env POD_NAME",
			[]string{"NoSnapshot"},
		},
		{
			func(p *corev1.PodTemplateSpec, _ *corev1.Container) { p.Spec.RuntimeClassName = nil },
			"WrongRuntime",
			"runtimeClassName",
			nil,
		},
		{func(p *corev1.PodTemplateSpec, _ *corev1.Container) { p.Spec.HostPID = true }, "Unsupported", "hostPID", nil},
		{func(p *corev1.PodTemplateSpec, _ *corev1.Container) {
			p.Annotations[kube.ContainersKey] = "- name: mian"
		}, "InvalidSettings", `"main"`, nil},
		{func(p *corev1.PodTemplateSpec, _ *corev1.Container) {
			p.Annotations[kube.ContainersKey] = "- {name: main, checkpointReadinessProbe: {file: {path: relative}}}"
		}, "InvalidCheckpointReadinessProbe", "file.path", nil},
		{func(p *corev1.PodTemplateSpec, c *corev1.Container) {
			kube.SetUp(p, "big = os.urandom(500 << 20)")
			c.StartupProbe = &corev1.Probe{ProbeHandler: c.ReadinessProbe.ProbeHandler, PeriodSeconds: 1, FailureThreshold: 120}
			c.LivenessProbe = &corev1.Probe{ProbeHandler: c.ReadinessProbe.ProbeHandler, FailureThreshold: 1, PeriodSeconds: 60}
		}, "FreezeTooLong", "liveness", []string{"NoSnapshot", "WaitingForCheckpointReadiness"}},
	}
	var pods []*kube.Pod
	for _, c := range cases {
		tmpl := kube.Template()
		c.change(tmpl, &tmpl.Spec.Containers[0])
		pods = append(pods, s.Run(tmpl))
	}
	for i, c := range cases {
		pods[i].Expect(kube.Checkpointed, "False", c.reason, c.fragment).Expect(kube.Settled, "True", "NoFreezeAhead").Ready()
		for _, event := range pods[i].AwaitEvents(append(c.others, c.reason)...) {
			if event.Reason == c.reason && (event.Type != corev1.EventTypeWarning || !strings.Contains(event.Message, c.fragment)) {
				t.Errorf("event = %s %q, want a warning with %q", event.Type, event.Message, c.fragment)
			}
		}
	}
}

func TestWhatFillsAVolumeIsPartOfTheFingerprint(t *testing.T) {
	t.Parallel()
	s := kube.NewSpace(t)
	tmpl := kube.Template(kube.WarmProbe)
	fetch := kube.Puppet("fetch", 8081)
	fetch.Command = []string{"sh", "-c", "echo v1 > /data/model"}
	fetch.ReadinessProbe = nil
	fetch.VolumeMounts = []corev1.VolumeMount{{Name: "data", MountPath: "/data"}}
	tmpl.Spec.InitContainers = []corev1.Container{fetch}
	tmpl.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{fetch.VolumeMounts[0], {Name: "host", MountPath: "/host"}}
	tmpl.Spec.Volumes = []corev1.Volume{
		{Name: "data", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}},
		{Name: "host", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: t.TempDir()}}},
	}
	s.Run(tmpl).Captured()

	same := tmpl.DeepCopy()
	otherModel := tmpl.DeepCopy()
	otherDir := tmpl.DeepCopy()
	otherModel.Spec.InitContainers[0].Command[2] = "echo v2 > /data/model"
	otherDir.Spec.Volumes[1].HostPath.Path = t.TempDir()
	clone := s.Run(same)
	withModel := s.Run(otherModel)
	withDir := s.Run(otherDir)
	clone.Restored()
	withModel.Expect(kube.Restored, "False", "SnapshotMismatch", "init container fetch differs")
	withDir.Expect(kube.Restored, "False", "SnapshotMismatch", "volume at /host differs")
}

func TestKubeletsOwnVolumes(t *testing.T) {
	t.Parallel()
	s := kube.NewSpace(t)
	s.Kubectl("create", "configmap", "settings", "--from-literal=level=info")
	s.Kubectl("create", "serviceaccount", "other")
	tmpl := kube.Template("perPodEnv: [POD_IP]")
	main := &tmpl.Spec.Containers[0]
	main.Env = []corev1.EnvVar{
		{Name: "POD_IP", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "status.podIP"}}},
		{Name: "KIND", Value: "pod"},
	}
	main.VolumeMounts = []corev1.VolumeMount{
		{Name: "settings", MountPath: "/settings"},
		{Name: "settings", MountPath: "/level", SubPath: "level"},
	}
	tmpl.Spec.Volumes = []corev1.Volume{{Name: "settings", VolumeSource: corev1.VolumeSource{
		ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: "settings"}},
	}}}
	kube.SetUp(tmpl, "paths = '/var/run/secrets/kubernetes.io/serviceaccount/token', '/settings/level', '/level'",
		"held = [open(path) for path in paths]")
	s.Run(tmpl).Captured()
	assert.Equal(t, "held files are the clone's own",
		kube.Eval[bool](s.Run(tmpl).Restored(), "all(f.read() == open(f.name).read() for f in held)"), true)

	other := tmpl.DeepCopy()
	other.Spec.ServiceAccountName = "other"
	s.Run(other).Expect(kube.Restored, "False", "SnapshotMismatch", "service account differs")

	s.Kubectl("create", "configmap", "changed", "--from-literal=level=debug")
	tmpl.Spec.Volumes[0].ConfigMap.Name = "changed"
	s.Run(tmpl).Expect(kube.Restored, "False", "SnapshotMismatch", "content of /settings differs", "content of /level differs")
}
