package cluster_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/kube"
)

func resizeMemory(pod *kube.Pod, limit string) {
	patch := `{"spec": {"containers": [{"name": "main", "resources": {"limits": {"memory": "` + limit + `"}}}]}}`
	pod.Kubectl("patch", "pod", pod.Name, "--subresource=resize", "-p", patch)
}

func awaitMemoryLimit(pod *kube.Pod, want string) {
	pod.Await("the memory limit", func(current *corev1.Pod) error {
		status := current.Status.ContainerStatuses[0]
		if status.Resources == nil || status.Resources.Limits.Memory().String() != want || status.RestartCount > 0 {
			return fmt.Errorf("the container is %+v, want %s and no restart", status, want)
		}
		return nil
	})
}

func TestResizeBelowWhatIsNeededWaits(t *testing.T) {
	t.Parallel()
	s := kube.NewSpace(t)
	tmpl := kube.Template(kube.WarmProbe)
	kube.SetUp(tmpl, "import numpy; weights = numpy.ones(200 << 17)")
	tmpl.Spec.Containers[0].Resources = corev1.ResourceRequirements{
		Requests: corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("32Mi")},
		Limits:   corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("600Mi")},
	}
	cold := s.Run(tmpl).Captured().Ready()
	clone := s.Run(tmpl).Restored().Ready()
	for _, pod := range []*kube.Pod{cold, clone} {
		resizeMemory(pod, "128Mi")
	}
	cold.Expect(corev1.PodResizeInProgress, "True", "Error", "below current usage")
	clone.Expect(corev1.PodResizeInProgress, "True", "Error", "not lowered to 128 MiB", "mapped from its snapshot")

	// A write would be fatal under a lower limit of the container, or of its pod.
	for _, pod := range []*kube.Pod{cold, clone} {
		assert.Equal(t, "the sum", kube.Eval[int](pod, "weights += 1; int(weights.sum())"), 400<<17)
		awaitMemoryLimit(pod, "600Mi")
	}
	untouched := s.Run(tmpl).Restored().Ready()
	resizeMemory(untouched, "300Mi")
	awaitMemoryLimit(untouched, "300Mi")
	assert.Equal(t, "the sum", kube.Eval[int](untouched, "weights += 1; int(weights.sum())"), 400<<17)
}

func TestClonesThatFailTheirProbeAndExitWithZero(t *testing.T) {
	t.Parallel()
	s := kube.NewSpace(t)
	tmpl := kube.Template(kube.WarmProbe)
	kube.SetUp(tmpl, "signal.signal(signal.SIGTERM, lambda *_: os._exit(0))",
		"Handler.do_GET = lambda self: self.answer(500 if os.path.exists('/snapshot-control/identity.json') else 200, token)")
	main := &tmpl.Spec.Containers[0]
	main.StartupProbe = &corev1.Probe{ProbeHandler: main.ReadinessProbe.ProbeHandler, PeriodSeconds: 1, FailureThreshold: 60}
	s.Run(tmpl).Captured().Ready()
	id := awaitStored(t, s, 1)[0].ID

	main.StartupProbe.FailureThreshold = 1
	for range 3 {
		s.Run(tmpl)
	}
	// A restart that finds the snapshot quarantined is cold, and may replace it.
	s.Eventually("the quarantine", func() error {
		messages := s.Kubectl("get", "events", "-o", "jsonpath={.items[*].message}")
		if stored := awaitStored(t, s, 1)[0]; stored.State != "Quarantined" && !strings.Contains(messages, id+" is quarantined") {
			return fmt.Errorf("the snapshot is %+v", stored)
		}
		return nil
	})
}

func TestBakeIsCapturedHoweverManyWentUnused(t *testing.T) {
	t.Parallel()
	s := kube.NewSpace(t)
	version := func(number int) *corev1.PodTemplateSpec {
		tmpl := kube.Template(kube.WarmProbe)
		tmpl.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "RUN", Value: fmt.Sprint(number)}}
		return tmpl
	}
	var pods []*kube.Pod
	for number := range 4 {
		pods = append(pods, s.Run(version(number)))
	}
	for _, pod := range pods {
		pod.Captured()
	}
	s.Run(version(4)).Expect(kube.Checkpointed, "False", "Unused", "env RUN differs")
	begin(t, s, "bake", "-f", inFile(t, manifest(t, deployment("web", 1, version(5))))).succeeds()
	s.Run(version(5)).Restored()
}
