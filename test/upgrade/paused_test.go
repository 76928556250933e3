package upgrade_test

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/kube"
	"github.com/rekindle-dev/rekindle/test/testenv/stage"
)

// refusingHooks refuse postCheckpoint until the upgrade is over, so the last release's daemon still owes it when it ends.
const refusingHooks = `
import threading
upgraded = threading.Event()
hanging = False
accepted = []
def on_hook(event):
    if event == 'checkpointing':
        if hanging: upgraded.wait()
        return 200
    if not upgraded.is_set(): return 503
    accepted.append(event)
    return 200`

func refusingPod(setup ...string) *corev1.PodTemplateSpec {
	const hook = "{httpPost: {path: /hook, port: http}, timeoutSeconds: 600}"
	const lifecycle = "lifecycle: {preCheckpoint: " + hook + ", postCheckpoint: " + hook + ", postRestore: " + hook + "}"
	template := kube.Template(kube.WarmProbe, lifecycle)
	kube.SetUp(template, refusingHooks)
	kube.SetUp(template, setup...)
	return template
}

func warmingPod(t *testing.T, awaitUpgrade func()) {
	pod := kube.NewSpace(t).Run(refusingPod("warm = False"))
	pod.Expect(kube.Checkpointed, "False", "WaitingForCheckpointReadiness").Ready()
	awaitUpgrade()
	kube.Eval[any](pod, "warm = True")
	// Nothing recorded what this container found at its start, so no pod could restore its snapshot.
	expectReleased(t, pod, "failed")
}

func podInPreCheckpoint(t *testing.T, awaitUpgrade func()) {
	pod := kube.NewSpace(t).Run(refusingPod("hanging = True"))
	awaitValue(pod, "''.join(events[-1:])", "checkpointing")
	awaitUpgrade()
	expectReleased(t, pod, "failed")
	pod.Expect(kube.Checkpointed, "False", "CaptureInterrupted")
}

func podInPostCheckpoint(t *testing.T, awaitUpgrade func()) {
	pod := kube.NewSpace(t).Run(refusingPod())
	awaitValue(pod, "''.join(events[-1:])", "captured")
	awaitUpgrade()
	expectReleased(t, pod, "captured")
	pod.Captured()
}

// freezePod returns a pod that is frozen, and whose dump begins at the stage's Release.
func freezePod(t *testing.T, node *stage.Stage) (pod *kube.Pod) {
	s := kube.NewSpace(t)
	node.Hold(t, stage.Step{Name: "checkpoint"}, func() { pod = s.Run(refusingPod()) })
	return pod
}

// expectReleased lets a refusingPod accept its postCheckpoint, which must come with that event.
func expectReleased(t *testing.T, pod *kube.Pod, event string) {
	t.Helper()
	kube.Eval[any](pod, "upgraded.set()")
	pod.Expect(kube.Settled, "True", "NoFreezeAhead").Ready()
	awaitValue(pod, "str(len(accepted) > 0)", "True")
	assert.Equal(t, "what the application was told", kube.Eval[string](pod, "' '.join(accepted)"), event)
	assert.Equal(t, "restarts", restarts(pod), "0")
}

func awaitValue(pod *kube.Pod, expression, want string) {
	pod.Eventually(expression+" to be "+want, func() error {
		if got := kube.Eval[string](pod, expression); got != want {
			return fmt.Errorf("it is %q", got)
		}
		return nil
	})
}

func restarts(pod *kube.Pod) string {
	return pod.Kubectl("get", "pod", pod.Name, "-o", "jsonpath={.status.containerStatuses[0].restartCount}")
}
