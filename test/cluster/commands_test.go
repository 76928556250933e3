package cluster_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rekindle-dev/rekindle/plugin/api/v1alpha1"
	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/kube"
)

type stored struct{ ID, Name, Node string }

type summary struct {
	Namespace, Name, State string
	Restored, Cold         int
	SecondsSaved           float64
	ColdSeconds            *float64
	Estimated              bool
	Snapshots              []stored
}

func deployment(name string, replicas int32, tmpl *corev1.PodTemplateSpec) *appsv1.Deployment {
	d := &appsv1.Deployment{
		TypeMeta:   metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"},
		ObjectMeta: metav1.ObjectMeta{Name: name},
	}
	d.Spec = appsv1.DeploymentSpec{
		Replicas: &replicas,
		Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": name}},
		Template: *tmpl.DeepCopy(),
	}
	d.Spec.Template.Labels["app"] = name
	return d
}

func manifest[T any](t *testing.T, object T) string {
	encoded, err := json.Marshal(object)
	assert.Must(t, err)
	return string(encoded)
}

func inFile(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "file.yaml")
	assert.Must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func TestCheckpointCommand(t *testing.T) {
	s := kube.NewSpace(t)
	tmpl := manual(kube.WarmProbe)
	source := s.Run(tmpl)
	r := begin(t, s, "checkpoint", source.Name, "--name", "warm")
	contains(t, "the output", r.succeeds(), "warm", testenv.NodeName, awaitStored(t, s, 1)[0].ID)
	contains(t, "the progress", r.progress.String(), "podsnapshot/warm: ")
	assert.Equal(t, "token", s.Run(cloneOf(tmpl, "warm")).Restored().Token(), source.Token())

	made := asJSON[v1alpha1.PodSnapshot](t, s, "checkpoint", "pod/"+source.Name)
	assert.Equal(t, "kind and pod", made.Kind+" "+made.Spec.Source.PodRef.Name, "PodSnapshot "+source.Name)
	s.ExpectSnapshot(made.Name, ready, "Captured")

	begin(t, s, "checkpoint", source.Name, "--name", "warm").fails("exists already")
	begin(t, s, "checkpoint", "nobody").fails(`"nobody" not found`)
	begin(t, s, "checkpoint", source.Name, "-c", "mian").fails("ContainerNotFound")
	begin(t, s, "checkpoint", source.Name, "--as", "unprivileged").fails("forbidden")

	kube.SetUp(tmpl, "warm = False")
	begin(t, s, "checkpoint", s.Run(tmpl).Ready().Name, "--name", "never", "--timeout", "2s").fails("--timeout (2s) ran out")
	awaitGone(t, s, "never", &v1alpha1.PodSnapshot{})

	complete := exec.CommandContext(t.Context(), "kubectl", "__complete", "rekindle", "checkpoint", "-n", s.Name, "")
	completions, err := complete.Output()
	assert.Must(t, err)
	contains(t, "the completions", string(completions), source.Name)
}

func TestExplainAndStatus(t *testing.T) {
	type explanation struct {
		Namespace, Name        string
		CanCapture, CanRestore bool
		Obstacles              []struct{ Reason string }
	}
	s := kube.NewSpace(t)
	warm := kube.Template()
	stuck := kube.Template(kube.WarmProbe)
	plain := kube.Template()
	database := inFile(t, "") // there already, so that only holding it stands in the way
	kube.SetUp(stuck, fmt.Sprintf("held = open('/host/%s', 'r+')", filepath.Base(database)))
	stuck.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "host", MountPath: "/host"}}
	stuck.Spec.Volumes = []corev1.Volume{{Name: "host", VolumeSource: hostPath(filepath.Dir(database))}}
	plain.Annotations = nil

	ahead := kube.Template()
	ahead.Annotations[lifecycleKey] = "new"
	file := manifest(t, deployment("web", 1, ahead))
	contains(t, "before it is applied", begin(t, s, "explain", "-f", inFile(t, file)).succeeds(),
		"cannot be captured", `no ClusterLifecycle "new"`)
	contains(t, "with its lifecycle",
		begin(t, s, "explain", "-f", inFile(t, kube.LifecycleYAML("new")+"\n---\n"+file)).succeeds(), "can be captured and restored")

	s.Apply(manifest(t, deployment("web", 1, warm)))
	source := s.NewPods(1)[0].Captured()
	s.Kubectl("scale", "deploy/web", "--replicas=3")
	clones := s.NewPods(2, source)
	s.Apply(manifest(t, deployment("db", 1, stuck)))
	s.Apply(manifest(t, deployment("plain", 0, plain)))
	s.NewPods(1, source, clones[0].Restored(), clones[1].Restored())[0].Expect(kube.Checkpointed, "False", "Unsupported")
	contains(t, "the explanation", begin(t, s, "explain", "deploy/db").succeeds(),
		"cannot be captured", "/host/"+filepath.Base(database), "started cold on "+testenv.NodeName)

	var verdicts []string
	for _, e := range asJSON[[]explanation](t, s, "explain", "-A") {
		if e.Namespace == s.Name {
			verdicts = append(verdicts, fmt.Sprint(e.Name, " ", e.CanCapture, e.CanRestore, e.Obstacles))
		}
	}
	assert.Equal(t, "verdicts", strings.Join(verdicts, "; "),
		"db false false [{Unsupported}]; plain false false [{NotOptedIn}]; web true true []")

	s.Kubectl("rollout", "status", "deploy/web")
	listed := slices.DeleteFunc(asJSON[[]summary](t, s, "status", "-A"), func(w summary) bool { return w.Namespace != s.Name })
	web := listed[len(listed)-1]
	assert.Equal(t, "status", fmt.Sprint(len(listed), " ", web.State, " ", web.Restored, web.Cold, web.Snapshots),
		fmt.Sprint("2 Running 2 1 ", []stored{{awaitStored(t, s, 1)[0].ID, "", testenv.NodeName}}))
	contains(t, "the table", begin(t, s, "status").succeeds(), "TIME SAVED", "deployment/web", "3/3")
}
