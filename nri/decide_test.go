package nri

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/containerd/nri/pkg/api"
	corev1 "k8s.io/api/core/v1"

	"github.com/rekindle-dev/rekindle/nri/kube"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/container/record"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

func declaredPod() *corev1.Pod {
	podName := corev1.EnvVar{Name: "POD", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.name"}}}
	return &corev1.Pod{Spec: corev1.PodSpec{
		ServiceAccountName: "web",
		InitContainers:     []corev1.Container{{Name: "migrate"}, {Name: "proxy", RestartPolicy: new(corev1.ContainerRestartPolicyAlways)}},
		Containers:         []corev1.Container{{Name: "main", Env: []corev1.EnvVar{podName}}, {Name: "helper"}},
	}}
}

func planFor(d *daemon, container string, annotations map[string]string, declared *corev1.Pod) record.Plan {
	sandbox := &api.PodSandbox{
		Namespace: "shop", Name: "web", Uid: "uid", Annotations: annotations, Ips: []string{"10.0.0.1"},
		Linux: &api.LinuxPodSandbox{Namespaces: []*api.LinuxNamespace{{Type: "network"}}},
	}
	ports := map[string]string{"io.kubernetes.container.ports": `[{"name":"http","containerPort":8080}]`}
	return d.newPlan(sandbox, &api.Container{Id: "id", Name: container, Annotations: ports}, declared)
}

func TestNewPlanSelectsAndRefuses(t *testing.T) {
	d := &daemon{store: store.Store(t.TempDir()), cluster: kube.New("", "node")}
	for _, s := range []struct{ namespace, name, container string }{{"shop", "warm", "helper"}, {"shop", "renamed", "old"}, {"other", "theirs", "helper"}} {
		draft, err := d.store.NewDraft()
		if err == nil {
			_, err = draft.Commit(s.namespace, snapshot.Manifest{Name: s.name, Container: s.container, Settings: settings.Container{Name: s.container, Memory: settings.MemoryMap}})
		}
		if err != nil {
			t.Fatal(err)
		}
	}

	const snapshot, containers, from = settings.AnnotationSnapshot, settings.AnnotationContainers, settings.AnnotationRestoreFrom
	for _, tc := range []struct {
		name        string
		annotations map[string]string
		container   string
		noAPI       bool

		selected string
		refusal  reason.Reason
		memory   settings.Memory
	}{
		{name: "the first container", annotations: map[string]string{snapshot: "auto"}, container: "helper", selected: "main"},
		{name: "kubectl's default", annotations: map[string]string{snapshot: "auto", "kubectl.kubernetes.io/default-container": "helper"}, selected: "helper"},
		{name: "a default that is not there", annotations: map[string]string{snapshot: "auto", "kubectl.kubernetes.io/default-container": "gone"}, selected: "main"},
		{name: "nobody to ask", annotations: map[string]string{snapshot: "auto"}, noAPI: true},
		{name: "a list with a sidecar", annotations: map[string]string{containers: "[{name: helper}, {name: proxy, memory: Copy}]"}, container: "proxy", selected: "helper proxy", memory: settings.MemoryCopy},
		{name: "a bystander", annotations: map[string]string{containers: "[{name: helper, memory: Copy}]"}, noAPI: true, selected: "helper"},
		{name: "a port's name", annotations: map[string]string{containers: "[{name: main, checkpointReadinessProbe: {tcpSocket: {port: http}}}]"}, selected: "main"},

		{name: "the snapshot's settings", annotations: map[string]string{from: "warm"}, container: "helper", selected: "helper", memory: settings.MemoryMap},
		{name: "under another name", annotations: map[string]string{from: "renamed/old"}, selected: "main", memory: settings.MemoryMap},
		{name: "of no container here", annotations: map[string]string{from: "renamed"}, selected: "main"},
		{name: "the pod's own win", annotations: map[string]string{from: "warm", containers: "[{name: helper}]"}, container: "helper", selected: "helper"},
		{name: "not another namespace's", annotations: map[string]string{from: "theirs"}, container: "helper", selected: "main"},

		{name: "an init container", annotations: map[string]string{snapshot: "auto"}, container: "migrate", selected: "main", refusal: reason.NotRequested},
		{name: "a wrong mode", annotations: map[string]string{snapshot: "sometimes"}, selected: "main", refusal: reason.InvalidSettings},
		{name: "an unknown container", annotations: map[string]string{containers: "[{name: helper}, {name: gone}]"}, selected: "helper", refusal: reason.InvalidSettings},
		{name: "an unknown lifecycle", annotations: map[string]string{settings.AnnotationLifecycle: "gone"}, selected: "main", refusal: reason.InvalidSettings},
		{
			name: "an unknown port", annotations: map[string]string{containers: "[{name: helper, memory: Copy, checkpointReadinessProbe: {tcpSocket: {port: grpc}}}]"},
			container: "helper", selected: "helper", refusal: reason.InvalidCheckpointReadinessProbe,
		},
	} {
		t.Run(tc.name, func(t *testing.T) {
			declared := declaredPod()
			if tc.noAPI {
				declared = nil
			}
			p := planFor(d, cmp.Or(tc.container, "main"), tc.annotations, declared)
			if got := strings.Join(p.Selected, " "); got != tc.selected {
				t.Errorf("selected %q, want %q", got, tc.selected)
			}
			if cmp.Or(p.Refusal, &reason.Outcome{}).Reason != tc.refusal {
				t.Errorf("refusal %+v, want %q", p.Refusal, tc.refusal)
			}
			if want := cmp.Or(tc.memory, settings.MemoryAuto); p.Settings.Memory != want || p.Settings.Name != p.Container {
				t.Errorf("settings %+v, want this container's, with memory %s", p.Settings, want)
			}
		})
	}
}

func TestNewPlanDescribesThePod(t *testing.T) {
	pod := planFor(&daemon{cluster: kube.New("", "node")}, "main", map[string]string{settings.AnnotationSnapshot: "auto"}, declaredPod()).Pod
	if !pod.Declared || pod.HostNetwork || pod.ServiceAccount != "web" || fmt.Sprint(pod.IPs, pod.Derived) != "[10.0.0.1] [env POD]" {
		t.Errorf("pod = %+v", pod)
	}
}
