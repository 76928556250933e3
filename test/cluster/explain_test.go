package cluster_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/kube"
)

type explained struct {
	CanCapture, PatchSuffices bool
	Obstacles                 []struct{ Reason, Message string }
	Patch                     string
	NextPod                   struct {
		Warm            bool
		Reason, Message string
	}
}

func explainWeb(t *testing.T, s *kube.Space, flags ...string) explained {
	t.Helper()
	return asJSON[[]explained](t, s, append([]string{"explain", "deploy/web"}, flags...)...)[0]
}

func awaitForecast(t *testing.T, s *kube.Space, reason, fragment string) {
	t.Helper()
	s.Eventually("the forecast", func() error {
		next := explainWeb(t, s).NextPod
		if next.Reason != reason || !strings.Contains(next.Message, fragment) || next.Warm != (reason == "Restored") {
			return fmt.Errorf("it is %+v, want %s with %q", next, reason, fragment)
		}
		return nil
	})
}

func fromField(name, path string) corev1.EnvVar {
	return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: path}}}
}

func TestOneRoundOfExplainMakesAChartWarm(t *testing.T) {
	t.Parallel()
	s := kube.NewSpace(t)
	tmpl := kube.Template()
	tmpl.Spec.Containers[0].Env = []corev1.EnvVar{
		fromField("POD_NAME", "metadata.name"), fromField("POD_IP", "status.podIP"), fromField("NODE_NAME", "spec.nodeName"),
		{Name: "OTEL_RESOURCE_ATTRIBUTES", Value: "k8s.pod.name=$(POD_NAME),k8s.pod.ip=$(POD_IP)"},
	}
	kube.SetUp(tmpl, "socket.gethostbyname('kubernetes.default')")
	s.Deploy(tmpl)
	first := s.NewPods(1)[0].Expect(kube.Checkpointed, "False", "PerPodValue", "POD_NAME", "POD_IP", "OTEL_", "it connected to")
	first.Expect(kube.Healthy, "False", "PerPodValue")

	e := explainWeb(t, s)
	var reasons []string
	for _, obstacle := range e.Obstacles {
		reasons = append(reasons, obstacle.Reason)
	}
	assert.Equal(t, "obstacles", fmt.Sprint(reasons, e.PatchSuffices),
		"[PerPodValue PerPodValue PerPodValue OpenedConnections] true")
	source := rollOut(t, s, first, "patch", "deploy/web", "--patch-file", inFile(t, e.Patch)).Captured()
	s.Kubectl("scale", "deploy/web", "--replicas=2")
	clone := s.NewPods(1, source)[0].Restored().Ready()
	ip := s.Kubectl("get", "pod", clone.Name, "-o=jsonpath={.status.podIP}")
	assert.Equal(t, "variables",
		kube.Eval[string](clone, "' '.join(os.environ[name] for name in ('POD_NAME', 'POD_IP', 'OTEL_RESOURCE_ATTRIBUTES'))"),
		fmt.Sprintf("%s %s k8s.pod.name=%[1]s,k8s.pod.ip=%[2]s", clone.Name, ip))
}

func TestExplainLooksAhead(t *testing.T) {
	t.Parallel()
	s := kube.NewSpace(t)
	config := func(value string) string {
		return fmt.Sprintf("---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: config}, data: {LEVEL: %s}}\n", value)
	}
	s.Apply(config("info"))
	tmpl := kube.Template()
	reference := &corev1.ConfigMapEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: "config"}}
	tmpl.Spec.Containers[0].EnvFrom = []corev1.EnvFromSource{{ConfigMapRef: reference}}
	file := manifest(t, deployment("web", 0, tmpl))
	s.Apply(file)
	// Each forecast is held against what then happens.
	next := func(reason, fragment string) {
		t.Helper()
		awaitForecast(t, s, reason, fragment)
		s.Kubectl("scale", "deploy/web", "--replicas=1")
		pod := s.NewPods(1)[0]
		if reason == "Restored" {
			pod.Restored()
		} else {
			pod.Expect(kube.Restored, "False", reason).Captured()
		}
		s.Kubectl("scale", "deploy/web", "--replicas=0")
		s.NewPods(0)
	}
	next("NoSnapshot", "bake")
	s.Kubectl("label", "configmap/config", "team=shop")
	next("Restored", "fits")
	rendered := func(level string) explained { return explainWeb(t, s, "-f", inFile(t, config(level)+"---\n"+file)) }
	assert.Equal(t, "the same manifests", rendered("info").NextPod.Warm, true)
	contains(t, "other manifests", rendered("debug").NextPod.Message, "in the manifests")
	s.Apply(config("debug"))
	next("SnapshotMismatch", `ConfigMap "config" has changed`)
	s.Kubectl("create", "service", "clusterip", "cache", "--tcp=80")
	next("SnapshotMismatch", `Service "cache"`)
	s.Kubectl("set", "env", "deploy/web", "VERSION=2")
	next("SnapshotMismatch", "the pod template has changed")
}

func TestExplainSeesACrashLoop(t *testing.T) {
	t.Parallel()
	s := kube.NewSpace(t)
	tmpl := kube.Template()
	kube.SetUp(tmpl, "os._exit(3)")
	s.Deploy(tmpl)
	awaitForecast(t, s, "CaptureInterrupted", "")
	contains(t, "the explanation", begin(t, s, "explain", "deploy/web").succeeds(), "cannot be captured", "last with code 3")
}
