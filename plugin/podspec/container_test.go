package podspec

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/rekindle-dev/rekindle/plugin/api/settings"
)

func parsePod(t *testing.T, text string) *corev1.Pod {
	t.Helper()
	var pod corev1.Pod
	if err := yaml.UnmarshalStrict([]byte(text), &pod); err != nil {
		t.Fatal(err)
	}
	return &pod
}

func TestLongRunningAndReady(t *testing.T) {
	pod := parsePod(t, `
spec:
  initContainers: [{name: migrate}, {name: proxy, restartPolicy: Always}]
  containers: [{name: main}, {name: slow}]
status:
  initContainerStatuses: [{name: proxy, ready: true, containerID: "containerd://p1"}]
  containerStatuses:
  - {name: main, ready: true, containerID: "containerd://m1"}
  - {name: slow, ready: false, containerID: "containerd://s1"}`)
	var names []string
	for _, c := range LongRunning(pod) {
		names = append(names, c.Name)
	}
	if want := []string{"main", "slow", "proxy"}; !slices.Equal(names, want) {
		t.Errorf("LongRunning() = %q, want %q", names, want)
	}
	if _, found := Find(nil, "main"); found {
		t.Error("found a container in no pod")
	}

	for _, tc := range []struct {
		name, id string
		want     bool
	}{{"main", "m1", true}, {"proxy", "p1", true}, {"slow", "s1", false}, {"main", "m2", false}, {"main", "1", false}} {
		if c, _ := Find(pod, tc.name); c.Ready(tc.id) != tc.want {
			t.Errorf("%s: Ready(%q) = %v", tc.name, tc.id, !tc.want)
		}
	}
}

func TestLongestFreeze(t *testing.T) {
	for want, probe := range map[time.Duration]*corev1.Probe{
		0:                nil,
		21 * time.Second: {FailureThreshold: 3, PeriodSeconds: 10, TimeoutSeconds: 1},
		2 * time.Second:  {FailureThreshold: 1, PeriodSeconds: 60, TimeoutSeconds: 2},
	} {
		if got := (Container{Container: &corev1.Container{LivenessProbe: probe}}).LongestFreeze("", time.Now()); got != want {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}

func TestStartupProbeLimitsTheFreezeUntilItHasPassed(t *testing.T) {
	pod := &corev1.Pod{
		Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{ContainerID: "containerd://passed",
			Started: new(true)}}},
	}
	c := Container{&corev1.Container{StartupProbe: &corev1.Probe{FailureThreshold: 3, PeriodSeconds: 10, TimeoutSeconds: 1}}, pod}
	started := time.Now().Add(-15 * time.Second)
	if got := c.LongestFreeze("starting", started); got <= 0 || got > 6*time.Second {
		t.Errorf("15 s into a startup probe that allows 21, got %v", got)
	}
	if got := c.LongestFreeze("passed", started); got != 0 {
		t.Errorf("after the startup probe, got %v, want no limit", got)
	}
}

func TestDerived(t *testing.T) {
	from := func(field string) string { return "{name: A, valueFrom: {fieldRef: {fieldPath: " + field + "}}}" }
	name := from("metadata.name")
	for _, tc := range []struct {
		container   string
		hostNetwork bool
		want        string
	}{
		{container: "env: [" + name + "]", want: "env A"},
		{container: "env: [" + from("metadata.uid") + "]", want: "env A"},
		{container: "env: [" + from("status.podIP") + "]", want: "env A"},
		{container: "env: [" + from("status.podIP") + "]", hostNetwork: true},
		{container: "env: [" + from("metadata.namespace") + "]"},
		{container: "env: [{name: A, valueFrom: {secretKeyRef: {key: k}}}]"},
		{container: "env: [" + name + ", {name: B, value: 'x$(A)'}], args: ['$(B)']", want: "env A, env B, command"},
		{container: "env: [" + name + ", {name: B, value: '$$(A)'}, {name: C, value: '$$$(A)'}]", want: "env A, env C"},
		{container: "env: [{name: B, value: '$(A)'}, " + name + "]", want: "env A"},
		{container: "env: [" + name + ", {name: A, value: fixed}], command: ['$(A)']"},
		{container: "env: [" + name + ", {name: A, value: 'x$(A)'}]", want: "env A"},
		{
			container: "volumeMounts: [{name: down, mountPath: /a}, {name: projected, mountPath: /b}]",
			want:      "content of /a, content of /b",
		},
		{container: "volumeMounts: [{name: down, mountPath: /a, subPath: id/name}]", want: "content of /a"},
		{container: "volumeMounts: [{name: down, mountPath: /a, subPath: id}]", want: "content of /a"},
		{container: "volumeMounts: [{name: down, mountPath: /a, subPath: i}]"},
	} {
		pod := parsePod(t, `
spec:
  containers: [{`+tc.container+`}]
  volumes:
  - {name: down, downwardAPI: {items: [{path: id/name, fieldRef: {fieldPath: metadata.name}},
      {path: i, fieldRef: {fieldPath: metadata.namespace}}]}}
  - {name: projected,
      projected: {sources: [{secret: {}}, {downwardAPI: {items: [{path: uid, fieldRef: {fieldPath: metadata.uid}}]}}]}}`)
		pod.Spec.HostNetwork = tc.hostNetwork
		var names []string
		for _, id := range LongRunning(pod)[0].Derived(settings.Container{}) {
			names = append(names, id.String())
		}
		if got := strings.Join(names, ", "); got != tc.want {
			t.Errorf("%s: got %q, want %q", tc.container, got, tc.want)
		}
	}
}
