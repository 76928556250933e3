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
)

const (
	ready, failed, waiting = v1alpha1.Ready, v1alpha1.Failed, ""
	untilGo                = "containers: [{name: main, checkpointReadinessProbe: {file: {path: /tmp/go}}}]"
)

func awaitNoRequest(p *kube.Pod) {
	p.Await("the requests to be withdrawn", func(pod *corev1.Pod) error {
		if text := fmt.Sprint(pod.Annotations); strings.Contains(text, "request.rekindle.dev") || strings.Contains(text, "answers") {
			return fmt.Errorf("the annotations are %s", text)
		}
		return nil
	})
}

func TestPodSnapshot(t *testing.T) {
	s := kube.NewSpace(t)
	tmpl := manual(kube.WarmProbe)
	source := s.Run(tmpl).Ready()
	kube.Eval[*struct{}](source, "state = 'now'")
	s.Apply(kube.PodSnapshotYAML("warm", "name: "+source.Name, "containers: [{name: main, memory: Copy, "+kube.HTTPLifecycle+"}]"))
	status := s.ExpectSnapshot("warm", ready, "Captured").Status
	stored := awaitStored(t, s, 1)[0]
	main := status.Containers[0]
	assert.Equal(t, "node, container and ID", status.Node+" "+main.Name+" "+main.SnapshotID, testenv.NodeName+" main "+stored.ID)
	assert.Equal(t, "sizes and digest",
		main.SizeBytes > 1<<20 && status.SizeBytes == main.SizeBytes && strings.HasPrefix(main.ImageDigest, "sha256:"), true)
	contains(t, "the saved settings", string(main.Settings.JSON()), `"memory":"Copy"`,
		`"httpGet":{"path":"/warm","port":8080}`, `"postRestore":{"httpPost"`)
	contains(t, "the table", s.Kubectl("get", "podsnapshots"), "READY", source.Name, testenv.NodeName, "Captured")
	assert.Equal(t, "what the source was told", kube.Eval[string](source, "' '.join(events)"), "checkpointing captured")
	awaitNoRequest(source)

	out, _ := s.TryApply(kube.PodSnapshotYAML("warm", "name: other", ""))
	contains(t, "the refusal", out, "the spec cannot be changed")
	s.Kubectl("annotate", "pod", source.Name, "rekindle.dev/checkpoint=warm")
	source.Expect(kube.Checkpointed, "False", "InvalidSettings", "belongs to a PodSnapshot")

	s.Kubectl("delete", "pod", source.Name)
	clone := s.Run(cloneOf(tmpl, "warm")).Restored()
	assert.Equal(t, "the clone's state", kube.Eval[string](clone, "state + ' ' + events[-1]"), "now restored")
	s.ExpectSnapshot("warm", ready, "Captured")

	s.Kubectl("delete", "podsnapshot", "warm")
	awaitStored(t, s, 0)
	s.Run(cloneOf(tmpl, "warm")).Expect(kube.Restored, "False", "NoSnapshot")
	assert.Equal(t, "the clone runs on", kube.Eval[string](clone, "state"), "now")
}

func TestPodSnapshotFailures(t *testing.T) {
	t.Parallel()
	s := kube.NewSpace(t)
	plain := kube.Template()
	ended := manual()
	unprobed := manual()
	two := kube.Template(kube.WarmProbe)
	busy := manual(kube.WarmProbe)
	plain.Annotations = nil
	ended.Spec.RestartPolicy = corev1.RestartPolicyNever
	ended.Spec.Containers[0].Command = []string{"true"}
	unprobed.Spec.Containers[0].ReadinessProbe = nil
	two.Spec.Containers = append(two.Spec.Containers, kube.Puppet("helper", 8081))
	busy.Spec.RuntimeClassName = nil
	notOptedIn := s.Run(plain)
	late := s.Run(plain)
	done := s.Run(ended)
	silent := s.Run(unprobed)
	pair := s.Run(two)
	wrong := s.Run(busy)
	ended.Spec.Containers = append(ended.Spec.Containers, kube.Puppet("helper", 8081))
	halfDone := s.Run(ended)
	s.Kubectl("annotate", "pod", late.Ready().Name, modeKey+"=manual")
	pair.Captured()

	cases := []struct{ podRef, rest, reason, fragment string }{
		{"name: nobody", "", "PodNotFound", `"nobody"`},
		{"uid: other, name: " + pair.Name, "", "PodNotFound", "UID other"},
		{"name: " + done.Name, untilGo, "PodEnded", done.Name},
		{"name: " + halfDone.Name, untilGo, "PodEnded", `"main" has exited`},
		{"name: " + notOptedIn.Name, "", "NotOptedIn", modeKey},
		{"name: " + late.Name, "", "NotOptedIn", "create it with"},
		{"containers: [mian], name: " + pair.Name, "", "ContainerNotFound", "main, helper"},
		{"name: " + pair.Name, "containers: [{name: mian}]", "ContainerNotFound", `"mian"`},
		{
			"name: " + pair.Name,
			"containers: [{name: main, checkpointReadinessProbe: {tcpSocket: {port: grpc}}}]",
			"InvalidCheckpointReadinessProbe",
			`no port named "grpc"`,
		},
		{
			"name: " + pair.Name,
			"containers: [{name: main, lifecycle: {preCheckpoint: {file: {path: /a}}}}]",
			"InvalidSettings",
			"paused",
		},
		{"containers: [main, helper], name: " + pair.Name, "", "NotSelected", `"helper"`},
		{"name: " + silent.Name, "", "NoReadinessProbe", "add a readinessProbe"},
		{"name: " + wrong.Name, "", "WrongRuntime", "runtimeClassName"},
	}
	var manifests []string
	for i, c := range cases {
		manifests = append(manifests, kube.PodSnapshotYAML(fmt.Sprint("case-", i), c.podRef, c.rest))
	}
	s.Apply(strings.Join(manifests, "\n---\n"))
	for i, c := range cases {
		s.ExpectSnapshot(fmt.Sprint("case-", i), failed, c.reason, c.fragment)
	}
	awaitNoRequest(pair)
	assert.Equal(t, "name of the one snapshot, with no half of a pod beside it", awaitStored(t, s, 1)[0].Name, "")

	s.Apply(kube.PodSnapshotYAML("probed", "name: "+silent.Name, "containers: [{name: main, "+kube.WarmProbe+"}]"))
	s.ExpectSnapshot("probed", ready, "Captured")
	s.Kubectl("delete", "podsnapshots", "--all")
	awaitStored(t, s, 1)
}

func TestPodSnapshotsOfOnePodDoNotHoldEachOtherUp(t *testing.T) {
	t.Parallel()
	s := kube.NewSpace(t)
	tmpl := manual(kube.WarmProbe)
	kube.SetUp(tmpl, "warm = False")
	source := s.Run(tmpl).Ready()
	ref := "name: " + source.Name
	s.Apply(strings.Join([]string{
		kube.PodSnapshotYAML("a", ref, ""), kube.PodSnapshotYAML("b", ref, ""),
		kube.PodSnapshotYAML("own-probe", ref, untilGo), kube.PodSnapshotYAML("given-up", ref, ""),
	}, "\n---\n"))
	for _, name := range []string{"a", "b", "own-probe", "given-up"} {
		s.ExpectSnapshot(name, waiting, "WaitingForCheckpointReadiness")
	}
	s.Kubectl("delete", "podsnapshot", "given-up")

	kube.Eval[*struct{}](source, "open('/tmp/go', 'w').close()")
	s.ExpectSnapshot("own-probe", ready, "Captured")
	s.ExpectSnapshot("a", waiting, "WaitingForCheckpointReadiness", "503")
	kube.Eval[*struct{}](source, "warm = True")
	s.ExpectSnapshot("a", ready, "Captured")
	s.ExpectSnapshot("b", ready, "Captured")
	awaitNoRequest(source)
	awaitStored(t, s, 3)
}

func TestPodSnapshotGetsAnApplicationWhileItWaits(t *testing.T) {
	s := kube.NewSpace(t)
	tmpl := manual(kube.WarmProbe, kube.HTTPLifecycle)
	kube.SetUp(tmpl, "warm = False")
	source := s.Run(tmpl).Ready()
	s.Apply(kube.PodSnapshotYAML("warm", "name: "+source.Name, ""))
	s.ExpectSnapshot("warm", waiting, "WaitingForCheckpointReadiness")
	kube.Eval[*struct{}](source, "warm = True")
	s.ExpectSnapshot("warm", ready, "Captured")
	assert.Equal(t, "what the source was told", kube.Eval[string](source, "' '.join(events)"), "checkpointing captured")

	s.Apply(kube.PodSnapshotYAML("wrong", "name: "+source.Name,
		"containers: [{name: main, checkpointTimeoutSeconds: 2, lifecycle: {postCheckpoint: {httpPost: {port: 1}}}}]"))
	s.ExpectSnapshot("wrong", failed, "PostCheckpointFailed")
	assert.Equal(t, "how it was released all the same", kube.Eval[string](source, "' '.join(events[2:])"), "checkpointing captured")
	awaitStored(t, s, 1)
}

func TestDeletingAPodSnapshotEndsItsPreCheckpoint(t *testing.T) {
	s := kube.NewSpace(t)
	tmpl := manual(kube.WarmProbe, kube.HTTPLifecycle)
	kube.SetUp(tmpl, "on_hook = lambda event: 503 if event == 'checkpointing' else 200")
	source := s.Run(tmpl).Ready()
	s.Apply(kube.PodSnapshotYAML("stuck", "name: "+source.Name, ""))
	source.Expect(kube.Checkpointed, "False", "Capturing")
	s.Kubectl("delete", "podsnapshot", "stuck")
	s.Eventually("the application's release", func() error {
		if last := kube.Eval[string](source, "events[-1]"); last != "failed" {
			return fmt.Errorf("it was last told %s", last)
		}
		return nil
	})
	awaitStored(t, s, 0)
}

func TestPodSnapshotChoosesContainersAndLiftsPerPodValues(t *testing.T) {
	t.Parallel()
	s := kube.NewSpace(t)
	tmpl := manual()
	helper := kube.Puppet("helper", 8081)
	helper.Env = []corev1.EnvVar{{
		Name:      "POD",
		ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.name"}},
	}}
	tmpl.Spec.Containers = append(tmpl.Spec.Containers, helper)
	source := s.Run(tmpl)
	s.Apply(kube.PodSnapshotYAML("plain", "containers: [helper], name: "+source.Name, ""))
	s.ExpectSnapshot("plain", failed, "PerPodValue", "env POD")
	s.Apply(kube.PodSnapshotYAML("both", "name: "+source.Name, "containers: [{name: helper, perPodEnv: [POD]}]"))
	assert.Equal(t, "containers", len(s.ExpectSnapshot("both", ready, "Captured").Status.Containers), 2)
	s.Run(cloneOf(tmpl, "both")).Expect(kube.Restored, "True", "Restored", `"main"`, `"helper"`)
}

func TestDeletionDoesNotWaitForANodeThatIsAway(t *testing.T) {
	s := kube.NewSpace(t)
	s.Apply(kube.PodSnapshotYAML("warm", "name: "+s.Run(manual(kube.WarmProbe)).Name, ""))
	s.ExpectSnapshot("warm", ready, "Captured")
	start := kill(t, testenv.Rekindled)
	s.Kubectl("delete", "podsnapshot", "warm", "--timeout=2m")
	awaitStored(t, s, 1)
	start()
	awaitStored(t, s, 0)

	node := fakeNode(t, s, `{"features":["requests"]}`)
	tmpl := manual()
	tmpl.Spec.NodeName = node.Name
	s.Apply(kube.PodSnapshotYAML("lost", "name: "+s.Run(tmpl).Name, ""))
	assert.Equal(t, "finalizers", len(s.ExpectSnapshot("lost", waiting, "Pending").Finalizers), 1)
	s.Kubectl("delete", "node", node.Name)
	s.Kubectl("delete", "podsnapshot", "lost", "--timeout=2m")
}
