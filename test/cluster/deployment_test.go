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
	"github.com/rekindle-dev/rekindle/test/testenv/observe"
)

func TestDeploymentStartsColdOnce(t *testing.T) {
	s := newSpace(t)
	s.deploy(template())
	source := s.newPods(1)[0].captured().expect(restored, "False", "NoSnapshot").expect(settled, "True", "NoFreezeAhead")
	token := source.token()

	// A new Service adds variables to later pods.
	s.kubectl("expose", "deployment/web", "--port=80", "--target-port=http")
	s.kubectl("scale", "deployment/web", "--replicas=3")
	clones := s.newPods(2, source)
	for _, clone := range clones {
		equal(t, "token", clone.restored().ready().token(), token)
		equal(t, "hostname", eval[string](clone, "socket.gethostname()"), clone.name)
		clone.expect(settled, "True", "NoFreezeAhead").awaitEvents("Restored")
	}
	source.awaitEvents("NoSnapshot", "WaitingForCheckpointReadiness", "Captured")

	s.kubectl("delete", "pod", source.name)
	replacement := s.newPods(1, clones...)[0].restored()
	equal(t, "token", replacement.token(), token)
	s.kubectl("delete", "pod", clones[0].name)
	late := s.newPods(1, replacement, clones[1])[0].restored()
	equal(t, "token after the source is gone", late.token(), token)

	eval[*struct{}](late, "print('from the clone')")
	s.eventually("the log", func() error {
		if log := s.kubectl("logs", late.name); log != "from the clone\n" {
			return fmt.Errorf("it is %q", log)
		}
		return nil
	})
	s.kubectl("exec", late.name, "--", "sh", "-c", "grep -q puppet /proc/1/cmdline && echo $WEB_SERVICE_PORT | grep -qx 80")
	eval[*struct{}](late, "import threading; threading.Timer(0.1, os.kill, [1, signal.SIGTERM]).start()")
	equal(t, "exit code", late.awaitRestart(1).LastTerminationState.Terminated.ExitCode, 42)
	equal(t, "token after a restart", late.token(), token)

	s.kubectl("scale", "deployment/web", "--replicas=0")
	s.newPods(0)
	s.kubectl("rollout", "restart", "deployment/web")
	s.kubectl("scale", "deployment/web", "--replicas=1")
	s.newPods(1)[0].expect(restored, "False", "SnapshotMismatch", "restartedAt differs").captured()
}

func TestNoCaptureBeforeTheProbeEvenIfReady(t *testing.T) {
	s := newSpace(t)
	tmpl := template(warmProbe)
	setUp(tmpl, "warm = False")
	tmpl.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: settled}}
	p := s.run(tmpl).expect(corev1.ContainersReady, "True", "").expect(corev1.PodReady, "False", "ReadinessGatesNotReady").
		expect(checkpointed, "False", "WaitingForCheckpointReadiness", "503").expect(settled, "False", "FreezeAhead")
	s.run(template()).captured()
	snapshots, err := observe.Snapshots(t.Context(), s.name)
	must(t, err)
	equal(t, "snapshots", len(snapshots), 1)

	eval[*struct{}](p, "warm = True")
	p.captured().ready()
	s.run(tmpl).restored().ready()
}

func TestNotRunningBeforePostRestore(t *testing.T) {
	s := newSpace(t)
	tmpl := template(warmProbe, httpLifecycle)
	setUp(tmpl, "on_hook = lambda event: 200 if event != 'restored' or events.count(event) > 3 else 503")
	s.run(tmpl).captured()
	clone := s.run(tmpl)
	clone.await("the start", func(current *corev1.Pod) error {
		if current.Status.Phase != corev1.PodRunning {
			return errors.New("it is not Running")
		}
		return nil
	})
	equal(t, "tries of postRestore once Running", eval[int](clone, "events.count('restored')"), 4)
}

func TestFailuresEndInAColdPodThatIsNeverRestarted(t *testing.T) {
	s := newSpace(t)
	tmpl := template(warmProbe, httpLifecycle, "restoreTimeoutSeconds: 2")
	setUp(tmpl, "on_hook = lambda event: 500 if event == 'restored' else 200")
	tmpl.Spec.RestartPolicy = corev1.RestartPolicyNever
	token := s.run(tmpl).captured().token()
	expectCold := func(reason string, fragments ...string) {
		t.Helper()
		if s.run(tmpl).expect(restored, "False", reason, fragments...).ready().token() == token {
			t.Errorf("the pod with %s descends from the source", reason)
		}
	}
	expectCold("PostRestoreFailed", "500")

	repair, err := observe.BreakCRIU(t.TempDir(), "exit 1")
	must(t, err)
	t.Cleanup(repair)
	expectCold("RestoreFailed")
	repair()

	snapshots, err := observe.Snapshots(t.Context(), s.name)
	must(t, err)
	must(t, os.Truncate(filepath.Join(snapshots[0].Path, "checkpoint", "pages-1.img"), 1))
	expectCold("SnapshotDamaged", "pages-1.img")

	tmpl.Annotations[containersKey] = "- name: main\n  memory: [unclosed"
	expectCold("InvalidSettings", containersKey)
}

func TestPodsStartWithTheDaemonStopped(t *testing.T) {
	s := newSpace(t)
	t.Cleanup(func() { must(t, testenv.Rekindled.Start(context.Background())) })
	earlier := s.run(template()).captured()
	must(t, testenv.Rekindled.Stop(t.Context()))
	p := s.run(template()).ready()
	must(t, testenv.Rekindled.Start(t.Context()))
	p.expect(restored, "False", "NotPrepared").expect(settled, "True", "NoFreezeAhead").awaitEvents("NotPrepared")

	// The new daemon repeats no event.
	earlier.captured().awaitEvents("NoSnapshot", "WaitingForCheckpointReadiness", "Captured")
	if describe := s.kubectl("describe", "pod", earlier.name); !strings.Contains(describe, "captured in snapshot") {
		t.Errorf("kubectl describe lacks the event:\n%s", describe)
	}
}
