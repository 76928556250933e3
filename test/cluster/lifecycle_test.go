package cluster_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/kube"
)

func TestClusterLifecycle(t *testing.T) {
	s := kube.NewSpace(t)
	s.SetLifecycle(s.Name, kube.WarmProbe, kube.HTTPLifecycle)
	s.ExpectLifecycle(s.Name, "Published")
	tmpl := kube.Template("lifecycle: {postRestore: {file: {path: /tmp/restored}}}")
	tmpl.Annotations[lifecycleKey] = s.Name
	tmpl.Spec.Containers[0].ReadinessProbe = nil
	source := s.Run(tmpl).Captured()
	clone := s.Run(tmpl).Restored()
	assert.Equal(t, "the lifecycle's hooks ran, and the pod's own won",
		kube.Eval[bool](clone, "events == ['checkpointing'] and os.path.exists('/tmp/restored')"), true)

	// The pods override the one field that changes.
	s.SetLifecycle(s.Name, kube.WarmProbe,
		strings.Replace(kube.HTTPLifecycle, "postRestore: {httpPost: {path: /hook", "postRestore: {httpPost: {path: /other", 1))
	awaitStored(t, s, 0)
	fresh := s.Run(tmpl).Expect(kube.Restored, "False", "NoSnapshot").Captured()
	assert.Equal(t, "the next clone's source", s.Run(tmpl).Restored().Token(), fresh.Token())
	source.AwaitRestart(0)
	assert.Equal(t, "what the running pod was told", kube.Eval[string](source, "' '.join(events)"), "checkpointing captured")
	assert.Equal(t, "the running clone", clone.Token(), source.Token())

	tmpl.Annotations[lifecycleKey] = "missing"
	misnamed := s.Run(tmpl).Expect(kube.Restored, "False", "InvalidSettings", `no ClusterLifecycle "missing"`)
	misnamed.Ready().AwaitEvents("InvalidSettings")
}

func TestDefaultLifecycle(t *testing.T) {
	s := kube.NewSpace(t)
	s.ExpectLifecycle("default", "Published")
	s.Run(kube.Template()).Captured()
	s.SetLifecycle("default", kube.HTTPLifecycle)
	awaitStored(t, s, 0)
	s.Run(kube.Template()).Captured()
	assert.Equal(t, "last event", kube.Eval[string](s.Run(kube.Template()).Restored(), "events[-1]"), "restored")
}

func TestWrongLifecyclesAreRefusedOrNotReady(t *testing.T) {
	s := kube.NewSpace(t)
	for settings, want := range map[string]string{
		"checkpointReadinessProbe: {file: {path: /a}, tcpSocket: {port: 1}}": "exactly one of",
		"lifecycle: {postRestore: {}}":                                       "exactly one of",
		"lifecycle: {postRestore: {file: {path: relative}}}":                 "absolute path",
		"checkpointReadinessProbe: {tcpSocket: {port: 70000}}":               "1 to 65535",
		"maxAge: soon":               "such as 30m",
		"memory: Lazy":               "Auto",
		"restoreTimeoutSeconds: 500": "115",
		"prob: {}":                   "unknown field",
	} {
		out, err := s.TryApply(kube.LifecycleYAML(s.Name, settings), "--dry-run=server")
		if err == nil || !strings.Contains(out, want) {
			t.Errorf("%s: %v, %s; want a refusal with %q", settings, err, out, want)
		}
	}
	s.SetLifecycle(s.Name, "lifecycle: {postRestore: {signal: {name: SIGNOPE}}}")
	s.ExpectLifecycle(s.Name, "InvalidSettings", "lifecycle.postRestore.signal.name")

	large := fmt.Sprintf("lifecycle: {postRestore: {exec: {command: [%s]}}}", strings.Repeat("x", 30<<10))
	for _, name := range []string{"-1", "-2", "-3"} {
		s.SetLifecycle(s.Name+name, large)
	}
	s.ExpectLifecycle(s.Name+"-2", "Published")
	s.ExpectLifecycle(s.Name+"-3", "TooLarge", "64 KiB")
}

func TestExampleLifecycles(t *testing.T) {
	s := kube.NewSpace(t)
	s.Kubectl("apply", "-f", "../../install/examples")
	defer s.Kubectl("delete", "-f", "../../install/examples")
	s.Kubectl("wait", "--for=condition=Ready", "-f", "../../install/examples")

	tmpl := kube.Template()
	tmpl.Annotations = map[string]string{lifecycleKey: "dynamo"}
	kube.SetUp(tmpl, `
import time
control = os.environ['DYN_SNAPSHOT_CONTROL_DIR']
open(control + '/ready-for-snapshot', 'w').close()
while not os.path.exists(control + '/restore-complete'): time.sleep(0.01)`)
	source := s.Run(tmpl).Captured().Ready()
	assert.Equal(t, "token", s.Run(tmpl).Restored().Ready().Token(), source.Token())
}
