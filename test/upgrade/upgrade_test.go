// Package upgrade_test stores snapshots and starts pods with the last release, and upgrades the node in place.
package upgrade_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/kube"
	"github.com/rekindle-dev/rekindle/test/testenv/observe"
)

// A scenario runs under the last release. What it returns runs after the upgrade.
type scenario func(t *testing.T, s *kube.Space) (afterwards func())

var scenarios = map[string]scenario{
	"automatic":      automaticSnapshot,
	"named":          namedSnapshot,
	"changed volume": changedVolume,
	"exported":       exportedSnapshot,
	"pushed":         pushedSnapshot,
	"running":        runningPods,
	"paused":         pausedPod,
	"listing":        listing,
}

func TestUpgradeInPlace(t *testing.T) {
	if *release == "" {
		t.Skip("run make test-upgrade")
	}
	released := t.TempDir()
	assert.Must(t, testenv.BundleWith(t.Context(), released, *release))
	assert.Must(t, testenv.Registry.Start(t.Context()))
	assert.Must(t, testenv.Install(t.Context(), released, "--set=registry="+testenv.RegistryRepository, "--registry-files="+testenv.RegistryDir))

	// The commands are the installed release's, before and after.
	t.Setenv("PATH", "/opt/rekindle/current/bin:"+os.Getenv("PATH"))
	var checks []func()
	for _, name := range slices.Sorted(maps.Keys(scenarios)) {
		t.Log("before:", name)
		afterwards := scenarios[name](t, kube.NewSpace(t))
		checks = append(checks, func() {
			t.Log("after:", name)
			afterwards()
		})
	}
	assert.Must(t, testenv.Install(t.Context(), testenv.Bundle()))
	for _, check := range checks {
		check()
	}
}

func automaticSnapshot(t *testing.T, s *kube.Space) func() {
	template := withState(kube.Template())
	token := s.Run(template).Captured().Token()
	old := only(t, s)
	return func() {
		assert.Equal(t, "the snapshot that is listed", only(t, s).ID, old.ID)
		rekindle(t, "export", old.ID, filepath.Join(t.TempDir(), "export.tar"))
		cold := s.Run(template).Captured()
		assert.Equal(t, "whether the snapshot without evidence was picked", cold.Token() == token, false)
		assert.Equal(t, "the next clone's token", s.Run(template).Restored().Token(), cold.Token())
	}
}

func namedSnapshot(t *testing.T, s *kube.Space) func() {
	template, _ := withVolume(t, withState(manual(kube.HTTPLifecycle)))
	token := checkpoint(t, s, template)
	return func() {
		first, second := restore(t, s, template, token), restore(t, s, template, token)
		assert.Equal(t, "whether two clones draw alike", kube.Eval[float64](first, "random.random()") == kube.Eval[float64](second, "random.random()"), false)
		assert.Equal(t, "the hook", kube.Eval[string](first, "events[-1]"), "restored")
		const write = "db.execute('insert into t values (1)'); db.commit(); db.execute('select count(*) from t').fetchone()[0]"
		assert.Equal(t, "rows", kube.Eval[int](first, write), 1)
	}
}

func changedVolume(t *testing.T, s *kube.Space) func() {
	template, model := withVolume(t, withState(manual()))
	checkpoint(t, s, template)
	assert.Must(t, os.WriteFile(model, []byte("changed"), 0o644))
	return func() {
		cold := s.Run(cloneOf(template)).Expect(kube.Restored, "False", "SnapshotMismatch", "content of /models")
		assert.Equal(t, "the model", kube.Eval[string](cold.Ready(), "model"), "changed")
	}
}

func exportedSnapshot(t *testing.T, s *kube.Space) func() {
	template, archive := withState(manual()), filepath.Join(t.TempDir(), "export.tar")
	source := template.DeepCopy()
	source.Annotations["rekindle.dev/checkpoint"] = "warm"
	pod := s.Run(source).Captured()
	pod.AwaitEvents("WaitingForCheckpointReadiness", "Captured", "Pushed")
	token, id := pod.Token(), only(t, s).ID
	rekindle(t, "export", id, archive)
	rekindle(t, "rm", "--from-registry", id)
	return func() {
		assert.Equal(t, "the import's ID", strings.TrimSpace(rekindle(t, "import", archive)), id)
		restore(t, s, template, token)
	}
}

func pushedSnapshot(t *testing.T, s *kube.Space) func() {
	template := withState(manual("onRestoreFailure: Fail"))
	token := checkpoint(t, s, template)
	assert.Must(t, observe.RemoveSnapshots(t.Context(), s.Name))
	return func() {
		rekindle(t, "prefetch", "warm", "-n", s.Name, "--all-nodes")
		restore(t, s, template, token)
	}
}

func runningPods(t *testing.T, s *kube.Space) func() {
	template := withState(kube.Template())
	// That release's clones cannot write to an open database, and a capture refuses one in that state.
	kube.SetUp(template, "db.close()")
	source := s.Run(template).Captured()
	clone, token := s.Run(template).Restored(), source.Token()
	return func() {
		for name, pod := range map[string]*kube.Pod{"source": source, "clone": clone} {
			assert.Equal(t, name+"'s state", kube.Eval[string](pod, state), token+" 12345")
			assert.Equal(t, name+"'s restarts", restarts(s, pod), "0")
			rekindle(t, "checkpoint", pod.Name, "-n", s.Name, "--name", name)
		}
	}
}

func pausedPod(t *testing.T, s *kube.Space) func() {
	template := kube.Template(kube.HTTPLifecycle)
	kube.SetUp(template, "on_hook = lambda event: 503 if event == 'checkpointing' else 200")
	pod := s.Run(template).Expect(kube.Checkpointed, "False", "Capturing")
	awaitLastEvent(pod, "checkpointing")
	return func() {
		awaitLastEvent(pod, "failed")
		pod.Expect(kube.Settled, "True", "NoFreezeAhead")
		assert.Equal(t, "restarts", restarts(s, pod), "0")
	}
}

// listing needs each field that the last release prints to be there still.
func listing(t *testing.T, s *kube.Space) func() {
	s.Deploy(kube.Template())
	s.NewPods(1)[0].Captured()
	commands := [][]string{{"snapshots"}, {"status", "-n", s.Name}, {"explain", "-n", s.Name}}
	fields := func(command []string) []string {
		var items []map[string]json.RawMessage
		assert.Must(t, json.Unmarshal([]byte(rekindle(t, append(command, "-o", "json")...)), &items))
		var names []string
		for _, item := range items {
			names = slices.AppendSeq(names, maps.Keys(item))
		}
		return names
	}
	var before [][]string
	for _, command := range commands {
		before = append(before, fields(command))
	}
	return func() {
		for i, command := range commands {
			now := fields(command)
			lost := slices.DeleteFunc(slices.Clone(before[i]), func(name string) bool { return slices.Contains(now, name) })
			if len(before[i]) == 0 || len(lost) > 0 {
				t.Errorf("%s has lost the fields %q of %q", command[0], lost, before[i])
			}
		}
	}
}

const state = "f'{token} {weights[12345]}'"

// withState gives the puppet mapped memory, a generator and an open database.
func withState(template *corev1.PodTemplateSpec) *corev1.PodTemplateSpec {
	template.Spec.EnableServiceLinks = new(false)
	kube.SetUp(template, "import numpy, random, sqlite3; weights = numpy.arange(1 << 20)",
		"db = sqlite3.connect('/tmp/a.db', check_same_thread=False); db.execute('create table t (x)'); db.commit()",
		"model = os.path.isdir('/models') and open('/models/model').read()")
	return template
}

func withVolume(t *testing.T, template *corev1.PodTemplateSpec) (_ *corev1.PodTemplateSpec, model string) {
	dir := t.TempDir()
	model = filepath.Join(dir, "model")
	assert.Must(t, os.WriteFile(model, []byte("weights"), 0o644))
	template.Spec.Volumes = []corev1.Volume{{Name: "models", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: dir}}}}
	template.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "models", MountPath: "/models", ReadOnly: true}}
	return template, model
}

func manual(settings ...string) *corev1.PodTemplateSpec {
	template := kube.Template(settings...)
	template.Annotations["rekindle.dev/snapshot"] = "manual"
	return template
}

func cloneOf(source *corev1.PodTemplateSpec) *corev1.PodTemplateSpec {
	template := source.DeepCopy()
	template.Annotations = map[string]string{"rekindle.dev/restore-from": "warm"}
	return template
}

// checkpoint runs a pod, makes the PodSnapshot "warm" of it, and waits for its push.
func checkpoint(t *testing.T, s *kube.Space, template *corev1.PodTemplateSpec) (token string) {
	pod := s.Run(template).Ready()
	rekindle(t, "checkpoint", pod.Name, "-n", s.Name, "--name", "warm")
	return pod.Token()
}

func restore(t *testing.T, s *kube.Space, source *corev1.PodTemplateSpec, token string) *kube.Pod {
	t.Helper()
	clone := s.Run(cloneOf(source)).Expect(kube.Restored, "True", "Restored", "MiB mapped")
	assert.Equal(t, "the clone's state", kube.Eval[string](clone, state), token+" 12345")
	return clone
}

func only(t *testing.T, s *kube.Space) observe.Snapshot {
	t.Helper()
	snapshots, err := observe.Snapshots(t.Context(), s.Name)
	if len(snapshots) != 1 {
		t.Fatalf("want one snapshot, got %+v, %v", snapshots, err)
	}
	return snapshots[0]
}

func restarts(s *kube.Space, pod *kube.Pod) string {
	return s.Kubectl("get", "pod", pod.Name, "-o", "jsonpath={.status.containerStatuses[0].restartCount}")
}

func awaitLastEvent(pod *kube.Pod, want string) {
	pod.Eventually("the hook "+want, func() error {
		if got := kube.Eval[string](pod, "''.join(events[-1:])"); got != want {
			return fmt.Errorf("the last is %q", got)
		}
		return nil
	})
}

func rekindle(t *testing.T, args ...string) string {
	t.Helper()
	var progress strings.Builder
	cmd := exec.CommandContext(t.Context(), "rekindle", args...)
	cmd.Stderr = &progress
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("rekindle %q: %v\n%s", args, err, &progress)
	}
	return string(out)
}
