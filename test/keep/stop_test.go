package keep_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/kube"
	"github.com/rekindle-dev/rekindle/test/testenv/observe"
)

// The second container holds a file that the first writes, in step with a counter in its memory.
func TestAllOfAPodIsKept(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	tmpl := tr.noting("import random, threading, time")
	main := &tmpl.Spec.Containers[0]
	address := &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "status.podIP"}}
	main.Env = []corev1.EnvVar{{Name: "IP", ValueFrom: address}}
	main.Lifecycle = &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{
		Exec: &corev1.ExecAction{Command: []string{"sh", "-c", "sleep 1; echo ran >> /pre-stop"}},
	}}
	tmpl.Spec.Containers = append(tmpl.Spec.Containers, kube.Puppet("other", 8081))
	mount(tmpl, "scratch", corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}})
	sidecar := kube.Puppet("sidecar", 8082)
	sidecar.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
	filler := corev1.Container{
		Name: "init", Image: testenv.WorkloadsImage, ImagePullPolicy: corev1.PullNever,
		Command:      []string{"sh", "-c", "echo fresh > /scratch/made; touch /scratch/deleted"},
		VolumeMounts: tmpl.Spec.Containers[1].VolumeMounts,
	}
	tmpl.Spec.InitContainers = []corev1.Container{filler, sidecar}
	pod := armed(tr.statefulSet(tmpl))
	ask := func(port int, source string) string {
		answer, err := observe.Eval[string](t.Context(), pod.Server(port), source)
		assert.Must(t, err)
		return answer
	}
	token := ask(8080, `
for path in '/layer', '/scratch/made', '/dev/shm/shared': open(path, 'w').write('mine')
os.remove('/scratch/deleted')
count, log = 0, open('/scratch/log', 'wb', buffering=0)
def tick():
    global count
    while time.sleep(0.002) is None: count += log.write(b'.')
threading.Thread(target=tick, daemon=True).start()
twin = random.Random(); twin.setstate(random.getstate())
token`)
	others := ask(8081, "log = open('/scratch/log'); token") + ask(8082, "token")
	for round := range 2 {
		tr.stop(pod)
		resumed(pod)
		assert.Equal(t, "the tokens", ask(8080, "token")+ask(8081, "token")+ask(8082, "token"), token+others)
		assert.Equal(t, "the files", ask(8080, "' '.join(open(p).read() for p in ('/layer', '/scratch/made', '/dev/shm/shared'))"),
			"mine mine mine")
		assert.Equal(t, "the emptyDir", ask(8081, "' '.join(sorted(os.listdir('/scratch')))"), "log made")
		assert.Equal(t, "preStop's file", ask(8080, "open('/pre-stop').read()"), strings.Repeat("ran\n", round+1))
		assert.Equal(t, "the log against the count", ask(8080, "str(count <= os.path.getsize('/scratch/log') <= count + 1)"), "True")
		assert.Equal(t, "the generator goes on", ask(8080, "str(random.random() == twin.random())"), "True")
		assert.Equal(t, "the address", ask(8080, "os.environ['IP']"), current(pod).Status.PodIP)
	}
	assert.Equal(t, "a stop signal", tr.signalled(token), false)
	tr.awaitEvent("StatefulSet", "Kept", "pod web-0")
	pod.Expect(kube.Healthy, "True", "AsExpected")

	_, _ = observe.Eval[int](t.Context(), pod.Server(8080), "os._exit(1)") // there is no answer
	pod.AwaitRestart(1)
	if ask(8080, "token") == token {
		t.Error("the state came back after a crash")
	}
	assert.Equal(t, "the other containers", ask(8081, "token")+ask(8082, "token"), others)
}

func TestDeploymentKeepsItsStateUntilARollout(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	tmpl := tr.noting()
	tmpl.Annotations["rekindle.dev/snapshot"] = "auto"
	tr.Deploy(tmpl)
	pod := armed(tr.NewPods(1)[0].Captured())
	token := pod.Token()
	kube.Eval[int](pod, "work = 1; work")

	tr.beginStop(pod)
	pod = resumed(tr.NewPods(1, pod)[0])
	assert.Equal(t, "the work", kube.Eval[int](pod, "work += 1; work"), 2)

	says(t, tr.rekindle("suspend", "deployment/web"), "is kept")
	says(t, tr.rekindle("list"), "Kept")
	tr.Kubectl("set", "resources", "deployment/web", "--limits=memory=512Mi,cpu=1", "--requests=memory=64Mi,cpu=10m")
	tr.rekindle("resume", "deployment/web")
	pod = resumed(tr.NewPods(1)[0])
	assert.Equal(t, "the work under new limits", kube.Eval[int](pod, "work"), 2)
	assert.Equal(t, "a stop signal", tr.signalled(token), false)

	old := current(pod)
	tr.Kubectl("set", "env", "deployment/web", "VERSION=2")
	pod = armed(tr.NewPods(1, pod)[0].Expect(kube.Restored, "False", "SnapshotMismatch"))
	tr.awaitGone(old)
	tr.awaitSignal(token)
	tr.awaitEvent("Deployment", "NotWanted", "another template")

	token = pod.Token()
	tr.Kubectl("delete", "deployment/web")
	tr.awaitSignal(token)
	tr.Eventually("the KeptState to go", func() error {
		if left := tr.Kubectl("get", "keptstates", "-o=name"); left != "" {
			return errors.New(left)
		}
		return nil
	})
}

func TestStatefulSetRolloutShutsDownAndDeletionTakesTheState(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	pod := armed(tr.statefulSet(tr.noting()))
	token, old := pod.Token(), current(pod)
	tr.Kubectl("rollout", "restart", "statefulset/web")
	tr.awaitGone(old)
	tr.awaitSignal(token)
	armed(pod.Expect(kube.Restored, "False", "NoSnapshot", "no earlier pod"))

	tr.Kubectl("scale", "statefulset/web", "--replicas=0")
	state := tr.awaitState("pushed", isPushed)
	tr.Kubectl("delete", "statefulset/web")
	tr.awaitNoCopies()
	awaitNotInRegistry(tr, state)
}

func TestShapesWithoutASingleSuccessorAreRefused(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	tr.Deploy(tr.noting())
	tr.Kubectl("scale", "deployment/web", "--replicas=2")
	pods := tr.NewPods(2)
	var tokens []string
	for _, pod := range pods {
		tokens = append(tokens, pod.Expect(kube.KeepsState, "False", "NoSuccessor", "2 replicas").Ready().Token())
	}
	out, err := tr.tryRekindle("suspend", "deployment/web")
	says(t, fmt.Sprint(out, err), "would lose its state", "no workload was changed")
	out, _ = tr.tryRekindle("explain", "deployment/web")
	says(t, out, "no single successor")

	tmpl := keeping()
	tmpl.Labels = nil
	tmpl.Spec.RestartPolicy = corev1.RestartPolicyNever
	job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: tr.Name, Name: "once"}, Spec: batchv1.JobSpec{Template: *tmpl}}
	assert.Must(t, tr.Objects.Create(t.Context(), job))
	tr.NewPods(1, pods...)[0].Expect(kube.KeepsState, "False", "NoSuccessor", "job/once").Ready()

	tr.Kubectl("scale", "deployment/web", "--replicas=0")
	for _, token := range tokens {
		tr.awaitSignal(token)
	}
}

func TestAPodThatCannotBeSavedGetsItsSignal(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	tmpl := tr.noting()
	tmpl.Annotations[kube.ContainersKey] = "[{name: main, ignoreVolumes: [out], checkpointTimeoutSeconds: 2, " +
		kube.HTTPLifecycle + "}]"
	tmpl.Spec.TerminationGracePeriodSeconds = new(int64(8))
	pod := tr.statefulSet(tmpl)
	for _, c := range []struct{ source, said string }{
		{"on_hook = lambda event: 500 if event == 'checkpointing' else 200", "preCheckpoint"},
		{"with open('/large', 'w') as f: os.posix_fallocate(f.fileno(), 0, 6 << 30)", "raise terminationGracePeriodSeconds"},
		{"queue = ctypes.CDLL(None).mq_open(b'/q', os.O_CREAT, 0o600, None)", "message queue"},
	} {
		token := kube.Eval[string](armed(pod), "import ctypes\n"+c.source+"\ntoken")
		tr.stop(pod)
		assert.Equal(t, "a stop signal", tr.signalled(token), true)
		tr.awaitEvent("StatefulSet", "NotKept", c.said)
		pod.Expect(kube.Restored, "False", "StateLost", c.said)
	}
}

func TestAFailedProbeGetsTheSignal(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	tmpl := tr.noting()
	alive := tmpl.Spec.Containers[0].ReadinessProbe.DeepCopy()
	alive.HTTPGet.Path = "/warm"
	tmpl.Spec.Containers[0].StartupProbe = alive.DeepCopy()
	tmpl.Spec.Containers[0].StartupProbe.FailureThreshold = 100
	tmpl.Spec.Containers[0].LivenessProbe = alive
	pod := armed(tr.statefulSet(tmpl))
	tr.awaitSignal(kube.Eval[string](pod, "warm = False; token"))
	pod.AwaitRestart(1)
	token := armed(pod).Token()
	tr.stop(pod)
	assert.Equal(t, "the token", resumed(pod).Token(), token)
}

func TestWithoutAnAnswerAPodGetsItsSignal(t *testing.T) {
	tr := newTrial(t)
	tmpl := tr.noting()
	tmpl.Spec.TerminationGracePeriodSeconds = new(int64(4))
	pod := armed(tr.statefulSet(tmpl))
	token := pod.Token()
	t.Cleanup(func() { assert.Must(t, testenv.Controller.Start(context.Background())) })
	assert.Must(t, testenv.Controller.Stop(t.Context()))
	tr.stop(pod)
	assert.Equal(t, "a stop signal", tr.signalled(token), true)
	tr.awaitEvent("StatefulSet", "NotKept", "check that rekindle-controller runs")
}
