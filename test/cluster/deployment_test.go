package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/kube"
	"github.com/rekindle-dev/rekindle/test/testenv/observe"
)

func TestDeploymentStartsColdOnce(t *testing.T) {
	t.Parallel()
	s := kube.NewSpace(t)
	s.Kubectl("create", "service", "clusterip", "web", "--tcp=80:8080")
	s.Deploy(kube.Template())
	source := s.NewPods(1)[0].Captured().Expect(kube.Restored, "False", "NoSnapshot").Expect(kube.Settled, "True", "NoFreezeAhead")
	token := source.Token()

	s.Kubectl("scale", "deployment/web", "--replicas=3")
	clones := s.NewPods(2, source)
	for _, clone := range clones {
		assert.Equal(t, "token", clone.Restored().Ready().Token(), token)
		assert.Equal(t, "hostname", kube.Eval[string](clone, "socket.gethostname()"), clone.Name)
		clone.Expect(kube.Settled, "True", "NoFreezeAhead").AwaitEvents("Restored")
	}
	source.AwaitEvents("NoSnapshot", "WaitingForCheckpointReadiness", "Captured")

	s.Kubectl("delete", "pod", source.Name)
	replacement := s.NewPods(1, clones...)[0].Restored()
	assert.Equal(t, "token", replacement.Token(), token)
	s.Kubectl("delete", "pod", clones[0].Name)
	late := s.NewPods(1, replacement, clones[1])[0].Restored()
	assert.Equal(t, "token after the source is gone", late.Token(), token)

	kube.Eval[*struct{}](late, "print('from the clone')")
	s.Eventually("the log", func() error {
		if log := s.Kubectl("logs", late.Name); log == ownLog(log) || ownLog(log) != "from the clone\n" {
			return fmt.Errorf("it is %q", log)
		}
		return nil
	})
	s.Kubectl("exec", late.Name, "--", "sh", "-c", "grep -q puppet /proc/1/cmdline && echo $WEB_SERVICE_PORT | grep -qx 80")
	kube.Eval[*struct{}](late, "import threading; threading.Timer(0.1, os.kill, [1, signal.SIGTERM]).start()")
	assert.Equal(t, "exit code", late.AwaitRestart(1).LastTerminationState.Terminated.ExitCode, 42)
	assert.Equal(t, "token after a restart", late.Token(), token)

	s.Kubectl("scale", "deployment/web", "--replicas=0")
	s.NewPods(0)
	s.Kubectl("rollout", "restart", "deployment/web")
	s.Kubectl("scale", "deployment/web", "--replicas=1")
	s.NewPods(1)[0].Expect(kube.Restored, "False", "SnapshotMismatch", "restartedAt differs").Captured()
}

func TestNoCaptureBeforeTheProbeEvenIfReady(t *testing.T) {
	t.Parallel()
	s := kube.NewSpace(t)
	tmpl := kube.Template(kube.WarmProbe)
	kube.SetUp(tmpl, "warm = False")
	tmpl.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: kube.Settled}}
	p := s.Run(tmpl).Expect(corev1.ContainersReady, "True", "").Expect(corev1.PodReady, "False", "ReadinessGatesNotReady").
		Expect(kube.Checkpointed, "False", "WaitingForCheckpointReadiness", "503").Expect(kube.Settled, "False", "FreezeAhead")
	s.Run(kube.Template()).Captured()
	snapshots, err := observe.Snapshots(t.Context(), s.Name)
	assert.Must(t, err)
	assert.Equal(t, "snapshots", len(snapshots), 1)

	kube.Eval[*struct{}](p, "warm = True")
	p.Captured().Ready()
	s.Run(tmpl).Restored().Ready()
}

func TestNotRunningBeforePostRestore(t *testing.T) {
	s := kube.NewSpace(t)
	tmpl := kube.Template(kube.WarmProbe, kube.HTTPLifecycle)
	kube.SetUp(tmpl, "on_hook = lambda event: 200 if event != 'restored' or events.count(event) > 3 else 503")
	s.Run(tmpl).Captured()
	clone := s.Run(tmpl)
	clone.Await("the start", func(current *corev1.Pod) error {
		if current.Status.Phase != corev1.PodRunning {
			return errors.New("it is not Running")
		}
		return nil
	})
	assert.Equal(t, "tries of postRestore once Running", kube.Eval[int](clone, "events.count('restored')"), 4)
}

func TestFailuresEndInAColdPodThatIsNeverRestarted(t *testing.T) {
	s := kube.NewSpace(t)
	tmpl := kube.Template(kube.WarmProbe, kube.HTTPLifecycle, "restoreTimeoutSeconds: 2")
	kube.SetUp(tmpl, "on_hook = lambda event: 500 if event == 'restored' else 200")
	tmpl.Spec.RestartPolicy = corev1.RestartPolicyNever
	token := s.Run(tmpl).Captured().Token()
	expectCold := func(reason string, fragments ...string) {
		t.Helper()
		if s.Run(tmpl).Expect(kube.Restored, "False", reason, fragments...).Ready().Token() == token {
			t.Errorf("the pod with %s descends from the source", reason)
		}
	}
	expectCold("PostRestoreFailed", "500")

	repair, err := observe.BreakCRIU(t.TempDir(), "exit 1")
	assert.Must(t, err)
	t.Cleanup(repair)
	expectCold("RestoreFailed")
	repair()

	snapshots, err := observe.Snapshots(t.Context(), s.Name)
	assert.Must(t, err)
	assert.Must(t, os.Truncate(filepath.Join(snapshots[0].Path, "checkpoint", "pages-1.img"), 1))
	expectCold("SnapshotDamaged", "pages-1.img")

	tmpl.Annotations[kube.ContainersKey] = "- name: main\n  memory: [unclosed"
	expectCold("InvalidSettings", kube.ContainersKey)
}

func TestPodsStartWithTheDaemonStopped(t *testing.T) {
	s := kube.NewSpace(t)
	t.Cleanup(func() { assert.Must(t, testenv.Rekindled.Start(context.Background())) })
	earlier := s.Run(kube.Template()).Captured()
	assert.Must(t, testenv.Rekindled.Stop(t.Context()))
	p := s.Run(kube.Template()).Ready()
	assert.Must(t, testenv.Rekindled.Start(t.Context()))
	p.Expect(kube.Restored, "False", "NotPrepared").Expect(kube.Settled, "True", "NoFreezeAhead").AwaitEvents("NotPrepared")

	// The new daemon repeats no event.
	earlier.Captured().AwaitEvents("NoSnapshot", "WaitingForCheckpointReadiness", "Captured")
	if describe := s.Kubectl("describe", "pod", earlier.Name); !strings.Contains(describe, "captured in snapshot") {
		t.Errorf("kubectl describe lacks the event:\n%s", describe)
	}
}
