package cluster_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/rekindle-dev/rekindle/plugin/api/v1alpha1"
	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/kube"
	"github.com/rekindle-dev/rekindle/test/testenv/observe"
	"github.com/rekindle-dev/rekindle/test/testenv/stage"
)

func TestControllerIsKilledInTheMiddleOfEachRequest(t *testing.T) {
	s := kube.NewSpace(t)
	source := s.Run(manual(kube.WarmProbe, kube.HTTPLifecycle)).Ready()

	start := kill(t, testenv.Controller)
	s.Apply(kube.PodSnapshotYAML("warm", "name: "+source.Name, untilGo))
	s.SetLifecycle(s.Name, "memory: Copy")
	start()
	s.ExpectSnapshot("warm", waiting, "WaitingForCheckpointReadiness")
	s.ExpectLifecycle(s.Name, "Published")

	start = kill(t, testenv.Controller)
	kube.Eval[*struct{}](source, "open('/tmp/go', 'w').close()")
	source.Captured()
	s.Kubectl("delete", "clusterlifecycle", s.Name)
	start()
	id := s.ExpectSnapshot("warm", ready, "Captured").Status.Containers[0].SnapshotID
	awaitNoRequest(source)
	s.Eventually("the lifecycle to leave the Node", func() error {
		text := s.Kubectl("get", "node", testenv.NodeName, "-o", "jsonpath={.metadata.annotations}")
		if strings.Contains(text, s.Name) {
			return fmt.Errorf("it has %s", text)
		}
		return nil
	})

	kill(t, testenv.Controller)()
	work, err := observe.AwaitIdleController(t.Context(), 1)
	assert.Must(t, err)
	assert.Equal(t, "writes of a controller that finds all in order", work.Writes, 0)
	assert.Equal(t, "captures", kube.Eval[int](source, "events.count('checkpointing')"), 1)
	assert.Equal(t, "snapshot", awaitStored(t, s, 1)[0].ID, id)

	startDaemon := kill(t, testenv.Rekindled)
	s.Kubectl("delete", "podsnapshot", "warm", "--wait=false")
	s.Kubectl("wait", "podsnapshot/warm", `--for=jsonpath={.status.conditions[?(@.type=="Ready")].reason}=Removing`)
	start = kill(t, testenv.Controller)
	startDaemon()
	awaitStored(t, s, 0)
	start()
	awaitGone(t, s, "warm", &v1alpha1.PodSnapshot{})
}

func TestPodSnapshotOutlivesAKilledDaemon(t *testing.T) {
	node := stage.New(t)
	s := kube.NewSpace(t)
	tmpl := manual(kube.WarmProbe, kube.HTTPLifecycle)
	source := s.Run(tmpl).Ready()
	node.Hold(t, stage.Step{Name: "pause"}, func() { s.Apply(kube.PodSnapshotYAML("warm", "name: "+source.Name, "")) })
	start := kill(t, testenv.Rekindled)
	node.Release(t)
	start()
	s.ExpectSnapshot("warm", ready, "Captured")
	assert.Equal(t, "what the source was told", kube.Eval[string](source, "' '.join(events[-4:])"),
		"checkpointing failed checkpointing captured")
}

func TestControllerMayDoLittle(t *testing.T) {
	s := kube.NewSpace(t)
	role := s.Kubectl("get", "clusterrole", "rekindle-controller", "-o", "jsonpath={.rules}")
	for _, unwanted := range []string{"*", "create", "delete", "secrets"} {
		if strings.Contains(role, unwanted) {
			t.Errorf("the role has %q: %s", unwanted, role)
		}
	}
	whoami := s.Kubectl("--kubeconfig=/etc/kubernetes/rekindle-controller.conf", "auth", "whoami")
	contains(t, "the controller's identity", whoami, "system:serviceaccount:rekindle-system:rekindle-controller")
}

func TestNodeOfAnOlderRelease(t *testing.T) {
	s := kube.NewSpace(t)
	info := s.Kubectl("get", "node", testenv.NodeName, "-o", `jsonpath={.metadata.annotations.node\.rekindle\.dev/info}`)
	contains(t, "what the node publishes", info,
		`"version":`, "lifecycle.postRestore.exec.command")
	node := fakeNode(t, s, `{"version":"v0.0.1","features":["requests","lifecycles","name"]}`)
	tmpl := manual()
	tmpl.Spec.NodeName = node.Name
	pod := s.Run(tmpl)
	const hook = "lifecycle: {postRestore: {exec: {command: [renew]}}}"
	s.SetLifecycle(s.Name, hook)
	s.Apply(kube.PodSnapshotYAML("warm", "name: "+pod.Name, "containers: [{name: main, "+hook+"}]"))
	s.ExpectLifecycle(s.Name, "NodeUnsupported", node.Name+" (v0.0.1)", "lifecycle.postRestore.exec.command")
	s.ExpectSnapshot("warm", waiting, "NodeUnsupported", node.Name, "lifecycle.postRestore.exec.command")
	awaitNoRequest(pod)

	s.Kubectl("annotate", "--overwrite", "node", node.Name,
		`node.rekindle.dev/info={"features":["requests","lifecycles","name","lifecycle.postRestore.exec.command"]}`)
	s.ExpectLifecycle(s.Name, "Published")
	s.ExpectSnapshot("warm", waiting, "Pending")
}

func TestNodeRefusesAHookThatItDoesNotKnow(t *testing.T) {
	s := kube.NewSpace(t)
	kill(t, testenv.Controller) // for one of a later release
	const later = `"lifecycle":{"preRestore":{"file":{"path":"/a"}}}`
	s.Kubectl("annotate", "--overwrite", "node", testenv.NodeName,
		`controller.rekindle.dev/lifecycles={"default":{},"later":{`+later+`}}`)
	tmpl := kube.Template()
	tmpl.Annotations[lifecycleKey] = "later"
	s.Run(tmpl).Expect(kube.Restored, "False", "InvalidSettings", `"later"`, "preRestore").Ready()

	source := s.Run(manual(kube.WarmProbe)).Ready()
	uid := s.Kubectl("get", "pod", source.Name, "-o", "jsonpath={.metadata.uid}")
	s.Kubectl("annotate", "pod", source.Name,
		`request.rekindle.dev/1={"podUID":"`+uid+`","name":"warm","settings":[{"name":"main",`+later+`}]}`)
	source.Await("a refusal", func(pod *corev1.Pod) error {
		if report := pod.Annotations["node.rekindle.dev/report"]; !strings.Contains(report, "preRestore") {
			return fmt.Errorf("the report is %s", report)
		}
		return nil
	})
	awaitStored(t, s, 0)
}
