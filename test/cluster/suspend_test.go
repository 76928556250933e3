package cluster_test

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/rekindle-dev/rekindle/plugin/api/v1alpha1"
	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/kube"
	"github.com/rekindle-dev/rekindle/test/testenv/observe"
)

func plainTemplate() *corev1.PodTemplateSpec {
	tmpl := kube.Template()
	tmpl.Annotations = nil
	return tmpl
}

func sizes(s *kube.Space, workloads ...string) string {
	table := s.Kubectl(append([]string{"get", "--no-headers", "-o", "custom-columns=:.spec.replicas"}, workloads...)...)
	return strings.Join(strings.Fields(table), " ")
}

func awaitSizes(s *kube.Space, want string, workloads ...string) {
	s.Eventually("the sizes", func() error {
		if got := sizes(s, workloads...); got != want {
			return fmt.Errorf("they are %s, want %s", got, want)
		}
		return nil
	})
}

func podOf(s *kube.Space, app string) *kube.Pod {
	return &kube.Pod{Space: s, Name: s.Kubectl("get", "pods", "-l", "app="+app, "-o", "jsonpath={.items[*].metadata.name}")}
}

func TestSuspendAndResumeInOrder(t *testing.T) {
	s := kube.NewSpace(t)
	// Files here keep the web pods from ending, and the database from being Ready.
	holds, tmpl := t.TempDir(), kube.Template("ignoreVolumes: [holds]")
	tmpl.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "holds", MountPath: "/holds"}}
	tmpl.Spec.Volumes = []corev1.Volume{{
		Name:         "holds",
		VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: holds}},
	}}
	web := deployment("web", 3, tmpl)
	db := deployment("db", 1, tmpl)
	agent := deployment("agent", 1, kube.Template())
	kube.SetUp(&web.Spec.Template, "import time",
		"def leave(*_):\n while os.path.exists('/holds/web'): time.sleep(0.01)\n os._exit(0)", "signal.signal(signal.SIGTERM, leave)")
	kube.SetUp(&db.Spec.Template, "Handler.do_GET = lambda self: self.answer(503 if os.path.exists('/holds/db') else 200, token)")
	meta := func(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: s.Name, Name: name} }
	s.Kubectl("create", "service", "clusterip", "web", "--tcp=8080") // first, so that every pod has its variables
	s.Apply(manifest(t, web) + manifest(t, deployment("other", 1, plainTemplate())))
	assert.Must(t, s.Objects.Create(t.Context(), &appsv1.StatefulSet{
		ObjectMeta: meta("db"),
		Spec:       appsv1.StatefulSetSpec{Selector: db.Spec.Selector, Template: db.Spec.Template},
	}))
	assert.Must(t, s.Objects.Create(t.Context(), &appsv1.DaemonSet{
		ObjectMeta: meta("agent"),
		Spec:       appsv1.DaemonSetSpec{Selector: agent.Spec.Selector, Template: agent.Spec.Template},
	}))
	for _, pod := range s.NewPods(6) {
		pod.Ready()
	}
	dbToken := podOf(s, "db").Captured().Token()
	other := podOf(s, "other")
	awaitStored(t, s, 3)
	stages := []string{"deploy/web,ds/agent", "sts/db"}

	assert.Must(t, os.WriteFile(holds+"/web", nil, 0o600))
	r := begin(t, s, append([]string{"suspend"}, stages...)...)
	awaitSizes(s, "0 1", "deploy/web", "sts/db")
	s.Kubectl("wait", "--for=delete", "pods", "-l", "app=agent")
	assert.Must(t, r.Process.Signal(os.Interrupt))
	contains(t, "what is left", strings.Join(strings.Fields(r.fails("stage 1: deployment/web", "repeat the command")), " "),
		"deployment/web Suspending 0/0 3", "daemonset/agent Suspended", "statefulset/db Running 1/1")

	assert.Must(t, os.Remove(holds+"/web"))
	file := inFile(t, "stages:\n  - [deployment/web, daemonset/agent]\n  - statefulset/db\n")
	for range 2 {
		begin(t, s, "suspend", "-f", file).succeeds()
	}
	assert.Equal(t, "what is left", s.Kubectl("get", "pods,services", "-o", "name"), "pod/"+other.Name+"\nservice/web\n")
	for _, w := range asJSON[[]summary](t, s, "status") {
		assert.Equal(t, w.Name, fmt.Sprint(w.State, " ", len(w.Snapshots)), "Suspended 1")
	}

	assert.Must(t, os.WriteFile(holds+"/db", nil, 0o600))
	out := begin(t, s, "resume", "-f", file, "--timeout", "2s").fails("stage 2: statefulset/db", "0 of 1 pods ready")
	contains(t, "what is left", strings.Join(strings.Fields(out), " "), "deployment/web Suspended", "statefulset/db Starting")
	assert.Must(t, os.Remove(holds+"/db"))
	for range 2 {
		begin(t, s, append([]string{"resume"}, stages...)...).succeeds()
	}
	assert.Equal(t, "sizes", sizes(s, "deploy/web", "sts/db", "deploy/other"), "3 1 1")
	for _, pod := range s.NewPods(5, other) {
		pod.Restored()
	}
	assert.Equal(t, "the database's token", podOf(s, "db").Token(), dbToken)
	if text := s.Kubectl("get", "deploy,sts,ds", "-o", "yaml"); strings.Contains(text, "rekindle.dev/suspended") {
		t.Errorf("a trace of the suspend is left:\n%s", text)
	}
}

func TestThreeZeroOne(t *testing.T) {
	t.Parallel()
	s := kube.NewSpace(t)
	s.Apply(manifest(t, deployment("web", 3, kube.Template(kube.WarmProbe))) + manifest(t, deployment("idle", 0, kube.Template())))
	s.NewPods(3)
	begin(t, s, "suspend", "deploy/web,deploy/idle").succeeds()
	s.Kubectl("scale", "deploy/web", "--replicas=1")
	s.NewPods(1)[0].Restored()
	begin(t, s, "resume", "deploy/web,deploy/idle").succeeds()
	assert.Equal(t, "sizes", sizes(s, "deploy/web", "deploy/idle"), "1 0")
	listed := asJSON[[]summary](t, s, "status")
	assert.Equal(t, "status",
		fmt.Sprint(listed[0].State, " ", listed[1].State, " ", listed[1].Restored, listed[1].Cold), "Suspended Running 1 0")
}

func TestSuspendCapturesNoPodThatHasWorked(t *testing.T) {
	t.Parallel()
	s := kube.NewSpace(t)
	tmpl := kube.Template(kube.WarmProbe)
	kube.SetUp(tmpl, "orders = []")
	tmpl.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "uploads", MountPath: "/uploads"}}
	tmpl.Spec.Volumes = []corev1.Volume{{
		Name:         "uploads",
		VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}},
	}}
	plain := tmpl.DeepCopy()
	plain.Annotations = nil
	s.Apply(manifest(t, deployment("web", 1, tmpl)) + manifest(t, deployment("plain", 1, plain)))
	for _, pod := range s.NewPods(2) {
		pod.Ready()
	}
	worked := podOf(s, "web").Captured()
	for _, app := range []string{"web", "plain"} {
		kube.Eval[*struct{}](podOf(s, app), "orders.append('first'); open('/uploads/secret', 'w').close()")
	}
	assert.Must(t, observe.RemoveSnapshots(t.Context(), s.Name)) // suspend must not go by what the pod once said

	r := begin(t, s, "suspend", "deploy/web,deploy/plain", "-o", "json")
	var standings []struct {
		State    string
		Discards struct{ Pods, Volumes []string }
	}
	assert.Must(t, json.Unmarshal([]byte(r.succeeds()), &standings))
	assert.Equal(t, "the standing", fmt.Sprint(standings[0]), "{Suspended {["+worked.Name+"] [uploads]}}")
	said, _, _ := strings.Cut(r.progress.String(), "deployment/web: Suspended")
	contains(t, "what is said first", said, "its next start to be cold", "deployment/web: this discards", "in memory", "(uploads)")
	awaitStored(t, s, 0)

	begin(t, s, "resume", "deploy/web,deploy/plain").succeeds()
	const state = "str(orders + os.listdir('/uploads'))"
	assert.Equal(t, "the state", kube.Eval[string](podOf(s, "web").Captured(), state), kube.Eval[string](podOf(s, "plain"), state))
}

// redis sends one command, and returns the first line of the answer.
func redis(tr *trial, pod *kube.Pod, command string) string {
	conn, err := net.DialTimeout("tcp", string(pod.Ready().Server(8080)), observe.Patience)
	assert.Must(tr.t, err)
	defer conn.Close()
	assert.Must(tr.t, conn.SetDeadline(time.Now().Add(observe.Patience)))
	_, err = fmt.Fprint(conn, command, "\r\n")
	assert.Must(tr.t, err)
	answer, err := bufio.NewReader(conn).ReadString('\n')
	assert.Must(tr.t, err)
	return strings.TrimSpace(answer)
}

func TestRedisKeepsItsKeysThroughASuspend(t *testing.T) {
	assert.Must(t, testenv.NeedImage(t.Context(), testenv.ServersImage))
	bothWays(t, ":1000", func(tr *trial) string {
		tr.mount("data", hostPath(tr.t.TempDir()))
		tr.main.Image = testenv.ServersImage
		tr.main.Command = []string{"redis-server", "--port", "8080", "--protected-mode", "no", "--dir", "/data"}
		tr.main.ReadinessProbe.ProbeHandler = corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromInt32(8080)}}
		tr.Deploy(tr.template)
		first := tr.captured(tr.NewPods(1)[0])
		redis(tr, first, `EVAL "for i = 1, 1000 do redis.call('SET', i, i) end" 0`)
		redis(tr, first, "SAVE")

		r := begin(tr.t, tr.Space, "suspend", "deploy/web")
		r.succeeds()
		if tr.rekindle {
			contains(tr.t, "what suspend says", r.progress.String(), "next start to be cold", "content of /data differs")
		}
		begin(tr.t, tr.Space, "resume", "deploy/web").succeeds()
		return redis(tr, tr.NewPods(1)[0], "DBSIZE")
	})
}

const scaledObjects = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
  metadata: {name: scaledobjects.keda.sh}, spec: {
  group: keda.sh, scope: Namespaced, names: {kind: ScaledObject, plural: scaledobjects},
  versions: [{name: v1alpha1, served: true, storage: true,
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`

func TestSuspendRefusesBeforeAnythingChanges(t *testing.T) {
	s := kube.NewSpace(t)
	unprobed := kube.Template()
	unprobed.Spec.Containers[0].ReadinessProbe = nil
	s.Apply(manifest(t, deployment("first", 1, plainTemplate())) +
		manifest(t, deployment("web", 1, unprobed)) +
		manifest(t, deployment("manual", 1, manual())))
	for _, pod := range s.NewPods(3) {
		pod.Ready()
	}
	refused := func(second string, fragments ...string) {
		t.Helper()
		begin(t, s, "suspend", "deploy/first", second).fails(append(fragments, "no workload was changed")...)
		assert.Equal(t, "sizes", sizes(s, "deploy/first", "deploy/web"), "1 1")
	}
	refused("deploy/missing", `"missing" not found`)
	refused("deploy/web", "NoReadinessProbe", "--allow-cold")

	s.Apply(`apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec: {selector: {matchLabels: {app: db}}, persistentVolumeClaimRetentionPolicy: {whenScaled: Delete},
  volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}],
  template: {metadata: {labels: {app: db}}, spec: {containers: [{name: db, image: none}]}}}`)
	refused("sts/db", "would lose its volumes", "Retain")

	s.Kubectl("autoscale", "deploy/web", "--max=3")
	refused("deploy/web", "HorizontalPodAutoscaler web", "delete it")
	s.Kubectl("delete", "hpa/web")

	s.Apply("---\n" + scaledObjects)
	t.Cleanup(func() {
		assert.Must(t, exec.CommandContext(context.Background(), "kubectl", "delete", "crd/scaledobjects.keda.sh").Run())
	})
	s.Kubectl("wait", "--for=condition=Established", "crd/scaledobjects.keda.sh")
	s.Apply("apiVersion: keda.sh/v1alpha1\nkind: ScaledObject\nmetadata: {name: queue}\nspec: {scaleTargetRef: {name: web}}")
	refused("deploy/web", "ScaledObject queue", "autoscaling.keda.sh/paused=true")
	s.Kubectl("annotate", "scaledobject/queue", "autoscaling.keda.sh/paused=true", "autoscaling.keda.sh/paused-replicas-")

	unscheduled := kube.Template()
	unscheduled.Spec.SchedulerName = "none"
	s.Apply(manifest(t, deployment("stuck", 1, unscheduled)))
	s.NewPods(5) // with the StatefulSet's
	begin(t, s, "suspend", "deploy/web,deploy/manual,deploy/stuck", "--allow-cold").succeeds()
	assert.Equal(t, "sizes", sizes(s, "deploy/first", "deploy/web", "deploy/manual", "deploy/stuck"), "1 0 0 0")
	s.ExpectSnapshot("manual-deployment-suspended", ready, "Captured")
}

func TestCheckpointWithDependenciesQuiesced(t *testing.T) {
	t.Parallel()
	s := kube.NewSpace(t)
	tmpl := manual(kube.WarmProbe)
	kube.SetUp(tmpl, "warm = False")
	source := s.Run(tmpl).Ready()
	s.Apply(manifest(t, deployment("client", 1, plainTemplate())) + manifest(t, deployment("parked", 1, plainTemplate())))
	begin(t, s, "suspend", "deploy/parked").succeeds()
	s.Kubectl("rollout", "status", "deploy/client")
	begin(t, s, "checkpoint", podOf(s, "client").Name, "--quiesce", "deploy/client").fails("did not opt in")
	quiesced := func(name string, flags ...string) *run {
		args := []string{"checkpoint", source.Name, "--name", name, "--quiesce", "deploy/client deploy/parked"}
		return begin(t, s, append(args, flags...)...)
	}
	resumed := func() {
		t.Helper()
		assert.Equal(t, "sizes", sizes(s, "deploy/client", "deploy/parked"), "1 0")
		assert.Equal(t, "ready clients", s.Kubectl("get", "deploy/client", "-o", "jsonpath={.status.readyReplicas}"), "1")
	}

	quiesced("wrong", "-c", "mian").fails("ContainerNotFound", "deployment/client: Suspended")
	resumed()

	r := quiesced("interrupted")
	s.ExpectSnapshot("interrupted", waiting, "WaitingForCheckpointReadiness")
	assert.Must(t, r.Process.Signal(os.Interrupt))
	r.fails("interrupt")
	resumed()
	awaitGone(t, s, "interrupted", &v1alpha1.PodSnapshot{})

	r = quiesced("killed")
	s.ExpectSnapshot("killed", waiting, "WaitingForCheckpointReadiness")
	assert.Must(t, r.Process.Kill())
	r.fails()
	quiesced("killed").fails("exists already")
	resumed()

	r = quiesced("warm")
	s.ExpectSnapshot("warm", waiting, "WaitingForCheckpointReadiness")
	assert.Equal(t, "clients during the capture", podOf(s, "client").Name, "")
	kube.Eval[*struct{}](source, "warm = True")
	r.succeeds()
	resumed()
	s.ExpectSnapshot("warm", ready, "Captured")
}
