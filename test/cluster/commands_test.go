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
	"github.com/rekindle-dev/rekindle/test/testenv/kube"
)

type stored struct{ ID, Name, Node string }

type summary struct {
	Namespace, Name, State string
	Restored, Cold         int
	SecondsSaved           float64
	Snapshots              []stored
}

func deployment(name string, replicas int32, tmpl *corev1.PodTemplateSpec) *appsv1.Deployment {
	d := &appsv1.Deployment{TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"}, ObjectMeta: metav1.ObjectMeta{Name: name}}
	d.Spec = appsv1.DeploymentSpec{Replicas: &replicas, Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": name}}, Template: *tmpl.DeepCopy()}
	d.Spec.Template.Labels["app"] = name
	return d
}

func manifest[T any](t *testing.T, object T) string {
	encoded, err := json.Marshal(object)
	must(t, err)
	return string(encoded)
}

func inFile(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "file.yaml")
	must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func TestCheckpointCommand(t *testing.T) {
	s, tmpl := kube.NewSpace(t), manual(kube.WarmProbe)
	source := s.Run(tmpl)
	r := begin(t, s, "checkpoint", source.Name, "--name", "warm")
	contains(t, "the output", r.succeeds(), "warm", testenv.NodeName, awaitStored(t, s, 1)[0].ID)
	contains(t, "the progress", r.progress.String(), "podsnapshot/warm: ")
	equal(t, "token", s.Run(cloneOf(tmpl, "warm")).Restored().Token(), source.Token())

	made := asJSON[v1alpha1.PodSnapshot](t, s, "checkpoint", "pod/"+source.Name)
	equal(t, "kind and pod", made.Kind+" "+made.Spec.Source.PodRef.Name, "PodSnapshot "+source.Name)
	s.ExpectSnapshot(made.Name, ready, "Captured")

	begin(t, s, "checkpoint", source.Name, "--name", "warm").fails("exists already")
	begin(t, s, "checkpoint", "nobody").fails(`"nobody" not found`)
	begin(t, s, "checkpoint", source.Name, "-c", "mian").fails("ContainerNotFound")
	begin(t, s, "checkpoint", source.Name, "--as", "stranger").fails("forbidden")

	kube.SetUp(tmpl, "warm = False")
	begin(t, s, "checkpoint", s.Run(tmpl).Ready().Name, "--name", "never", "--timeout", "2s").fails("--timeout (2s) ran out")
	awaitGone(t, s, "never", &v1alpha1.PodSnapshot{})

	offered, err := exec.CommandContext(t.Context(), "kubectl", "__complete", "rekindle", "checkpoint", "-n", s.Name, "").Output()
	must(t, err)
	contains(t, "the completions", string(offered), source.Name)
}

func TestBake(t *testing.T) {
	s, tmpl := kube.NewSpace(t), kube.Template(kube.WarmProbe)
	tmpl.Labels["tier"], tmpl.Labels["team"] = "front", "shop"
	tmpl.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "APP", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.labels['app']"}}}}
	kube.SetUp(tmpl, "warm = False")
	s.Apply(manifest(t, deployment("web", 0, tmpl)))
	s.Apply("---\n{apiVersion: v1, kind: Service, metadata: {name: front}, spec: {selector: {tier: front}, ports: [{port: 8080}]}}")
	leftOver := func() string { return s.Kubectl("get", "jobs,pods,podsnapshots", "-o", "name") }

	begin(t, s, "bake", "deploy/web", "--timeout", "3s").fails("--timeout (3s) ran out")
	equal(t, "what a timeout leaves", leftOver(), "")

	r := begin(t, s, "bake", "web")
	pod := s.NewPods(1)[0].Ready()
	equal(t, "pods that are selected", s.Kubectl("get", "pods", "-l", "tier", "-o", "name")+s.Kubectl("get", "pods", "-l", "app", "-o", "name"), "")
	equal(t, "pods that keep their other labels", s.Kubectl("get", "pods", "-l", "team=shop", "-o", "name"), "pod/"+pod.Name+"\n")
	token := kube.Eval[string](pod, "warm = True; token")
	contains(t, "the output", r.succeeds(), awaitStored(t, s, 1)[0].ID)
	equal(t, "what a bake leaves", leftOver(), "")
	equal(t, "what a second bake finds", asJSON[[]stored](t, s, "bake", "deploy/web", "--node", testenv.NodeName)[0].ID, awaitStored(t, s, 1)[0].ID)

	s.Kubectl("scale", "deploy/web", "--replicas=1")
	equal(t, "token", s.NewPods(1)[0].Restored().Token(), token)
}

func TestBakeByNameAndInVain(t *testing.T) {
	s := kube.NewSpace(t)
	named := manifest(t, deployment("web", 1, cloneOf(kube.Template(), "release-2")))
	equal(t, "name", asJSON[[]stored](t, s, "bake", "-f", inFile(t, named))[0].Name, "release-2")
	s.ExpectSnapshot("release-2", ready, "Captured")
	s.Apply(named)
	s.NewPods(1)[0].Restored()

	crashing, unprobed := kube.Template(), kube.Template()
	kube.SetUp(crashing, "os._exit(3)")
	unprobed.Spec.Containers[0].ReadinessProbe = nil
	for want, tmpl := range map[string]*corev1.PodTemplateSpec{"exited with code 3": crashing, "add a readinessProbe": unprobed, "--name": manual()} {
		begin(t, s, "bake", "-f", inFile(t, manifest(t, deployment("other", 1, tmpl)))).fails(want)
	}
	writer := kube.Template()
	writer.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "data", MountPath: "/data"}}
	writer.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}}}}
	begin(t, s, "bake", "pod/"+s.Run(writer).Name).fails("would write to the claim data")
	elsewhere := deployment("web", 1, kube.Template())
	elsewhere.Namespace = "default"
	begin(t, s, "bake", "-f", inFile(t, manifest(t, elsewhere))).fails("is in namespace default")
	equal(t, "jobs", s.Kubectl("get", "jobs", "-o", "name"), "")
}

func TestBakeOfAStatefulSet(t *testing.T) {
	t.Parallel()
	s := kube.NewSpace(t)
	set := func(settings ...string) string {
		d := deployment("db", 2, kube.Template(settings...))
		d.Kind = "StatefulSet"
		spec := appsv1.StatefulSetSpec{Replicas: d.Spec.Replicas, Selector: d.Spec.Selector, Template: d.Spec.Template}
		return manifest(t, appsv1.StatefulSet{TypeMeta: d.TypeMeta, ObjectMeta: d.ObjectMeta, Spec: spec})
	}
	begin(t, s, "bake", "-f", inFile(t, set())).fails("each of its ordinals has its own snapshot", "allow: [SharedHostname]")
	equal(t, "jobs", s.Kubectl("get", "jobs", "-o", "name"), "")

	shared := set("allow: [SharedHostname]")
	begin(t, s, "bake", "-f", inFile(t, shared)).succeeds()
	s.Apply(shared)
	for _, pod := range s.NewPods(2) {
		pod.Restored()
	}
}

func TestExplainAndStatus(t *testing.T) {
	type explanation struct {
		Namespace, Name        string
		CanCapture, CanRestore bool
		Obstacles              []struct{ Reason string }
	}
	s, slow, stuck, plain := kube.NewSpace(t), kube.Template(), kube.Template(kube.WarmProbe), kube.Template()
	kube.SetUp(slow, "import time; time.sleep(1)")
	kube.SetUp(stuck, "held = open('/host/db', 'w')")
	stuck.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "host", MountPath: "/host"}}
	stuck.Spec.Volumes = []corev1.Volume{{Name: "host", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: t.TempDir()}}}}
	plain.Annotations = nil

	ahead := kube.Template()
	ahead.Annotations[lifecycleKey] = "new"
	file := manifest(t, deployment("web", 1, ahead))
	contains(t, "before it is applied", begin(t, s, "explain", "-f", inFile(t, file)).succeeds(), "cannot be captured", `no ClusterLifecycle "new"`)
	contains(t, "with its lifecycle", begin(t, s, "explain", "-f", inFile(t, kube.LifecycleYAML("new")+"\n---\n"+file)).succeeds(), "can be captured and restored")

	s.Apply(manifest(t, deployment("web", 1, slow)))
	source := s.NewPods(1)[0].Captured()
	s.Kubectl("scale", "deploy/web", "--replicas=3")
	clones := s.NewPods(2, source)
	s.Apply(manifest(t, deployment("db", 1, stuck)))
	s.Apply(manifest(t, deployment("plain", 0, plain)))
	s.NewPods(1, source, clones[0].Restored(), clones[1].Restored())[0].Expect(kube.Checkpointed, "False", "Unsupported")
	contains(t, "the explanation", begin(t, s, "explain", "deploy/db").succeeds(), "cannot be captured", "/host/db", "started cold on "+testenv.NodeName)

	var verdicts []string
	for _, e := range asJSON[[]explanation](t, s, "explain", "-A") {
		if e.Namespace == s.Name {
			verdicts = append(verdicts, fmt.Sprint(e.Name, " ", e.CanCapture, e.CanRestore, e.Obstacles))
		}
	}
	equal(t, "verdicts", strings.Join(verdicts, "; "), "db false false [{Unsupported}]; plain false false [{NotOptedIn}]; web true true []")

	s.Kubectl("rollout", "status", "deploy/web")
	listed := slices.DeleteFunc(asJSON[[]summary](t, s, "status", "-A"), func(w summary) bool { return w.Namespace != s.Name })
	web := listed[len(listed)-1]
	equal(t, "status", fmt.Sprint(len(listed), " ", web.State, " ", web.Restored, web.Cold, web.Snapshots), fmt.Sprint("2 Running 2 1 ", []stored{{awaitStored(t, s, 1)[0].ID, "", testenv.NodeName}}))
	equal(t, "time was saved", web.SecondsSaved > 0, true)
	contains(t, "the table", begin(t, s, "status").succeeds(), "TIME SAVED", "deployment/web", "3/3")
}
