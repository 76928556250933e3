package keep_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rekindle-dev/rekindle/plugin/api/v1alpha1"
	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/kube"
)

const first, second = testenv.NodeName, testenv.SecondNode

// noteSignal has the puppet leave a file in /out when it gets its stop signal.
const noteSignal = "signal.signal(signal.SIGTERM, lambda *_: (open('/out/signalled-' + token, 'w').close(), os._exit(0)))"

// A trial is a namespace with a folder that both nodes see. Its pods have that at /out, where it is not compared.
type trial struct {
	*kube.Space
	t   *testing.T
	out string
}

func newTrial(t *testing.T) *trial { return &trial{kube.NewSpace(t), t, sharedDir(t)} }

func sharedDir(t *testing.T) string {
	dir, err := testenv.SharedDir()
	assert.Must(t, err)
	return dir
}

func mount(tmpl *corev1.PodTemplateSpec, name string, source corev1.VolumeSource) {
	tmpl.Spec.Volumes = append(tmpl.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: source})
	for i := range tmpl.Spec.Containers {
		mounts := &tmpl.Spec.Containers[i].VolumeMounts
		*mounts = append(*mounts, corev1.VolumeMount{Name: name, MountPath: "/" + name})
	}
}

func hostPath(dir string) corev1.VolumeSource {
	return corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: dir}}
}

// keeping runs the puppet on the first node.
func keeping(setUp ...string) *corev1.PodTemplateSpec {
	tmpl := kube.Template()
	tmpl.Annotations = map[string]string{"rekindle.dev/keep-state": "true"}
	tmpl.Spec.NodeSelector = map[string]string{corev1.LabelHostname: first}
	tmpl.Spec.Containers[0].ReadinessProbe.TimeoutSeconds = 10
	kube.SetUp(tmpl, setUp...)
	return tmpl
}

// noting is keeping for a puppet that tells of its stop signal.
func (tr *trial) noting(setUp ...string) *corev1.PodTemplateSpec {
	tmpl := keeping(append(setUp, noteSignal)...)
	tmpl.Annotations[kube.ContainersKey] = "[{name: main, ignoreVolumes: [out]}]"
	mount(tmpl, "out", hostPath(tr.out))
	return tmpl
}

func (tr *trial) signalled(token string) bool {
	_, err := os.Stat(filepath.Join(tr.out, "signalled-"+token))
	return err == nil
}

func (tr *trial) awaitSignal(token string) {
	tr.t.Helper()
	tr.Eventually("the stop signal", func() error {
		_, err := os.Stat(filepath.Join(tr.out, "signalled-"+token))
		return err
	})
}

// statefulSet creates web, with one replica.
func (tr *trial) statefulSet(tmpl *corev1.PodTemplateSpec) *kube.Pod {
	assert.Must(tr.t, tr.Objects.Create(tr.t.Context(), &appsv1.StatefulSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: tr.Name, Name: "web"},
		Spec:       appsv1.StatefulSetSpec{Selector: &metav1.LabelSelector{MatchLabels: tmpl.Labels}, Template: *tmpl},
	}))
	return &kube.Pod{Space: tr.Space, Name: "web-0"}
}

// bare creates the pod web.
func (tr *trial) bare(tmpl *corev1.PodTemplateSpec) *kube.Pod {
	tmpl = tmpl.DeepCopy()
	tmpl.Name = "web"
	return tr.Run(tmpl)
}

// armed waits until the pod serves, and would be kept.
func armed(p *kube.Pod) *kube.Pod { return p.Expect(kube.KeepsState, "True", "WillKeep").Ready() }

func resumed(p *kube.Pod) *kube.Pod {
	return armed(p.Expect(kube.Restored, "True", "Restored", "goes on from the state"))
}

func current(p *kube.Pod) *corev1.Pod {
	return p.Await("the manifest", func(*corev1.Pod) error { return nil })
}

// beginStop deletes a pod. The function that it returns waits until that has gone.
func (tr *trial) beginStop(p *kube.Pod) (awaitGone func()) {
	pod := current(p)
	assert.Must(tr.t, tr.Objects.Delete(tr.t.Context(), pod))
	return func() { tr.awaitGone(pod) }
}

func (tr *trial) stop(p *kube.Pod) { tr.beginStop(p)() }

func (tr *trial) awaitGone(pod *corev1.Pod) {
	tr.t.Helper()
	tr.Eventually("pod "+pod.Name+" to go", func() error {
		var now corev1.Pod
		if err := tr.Objects.Get(tr.t.Context(), client.ObjectKeyFromObject(pod), &now); err != nil || now.UID != pod.UID {
			return client.IgnoreNotFound(err)
		}
		return fmt.Errorf("its conditions are %+v", now.Status.Conditions)
	})
}

// awaitState returns the namespace's one KeptState once that is wanted.
func (tr *trial) awaitState(what string, wanted func(v1alpha1.KeptState) bool) (state v1alpha1.KeptState) {
	tr.t.Helper()
	tr.Eventually("the KeptState to be "+what, func() error {
		var list v1alpha1.KeptStateList
		if err := tr.Objects.List(tr.t.Context(), &list, client.InNamespace(tr.Name)); err != nil || len(list.Items) != 1 {
			return fmt.Errorf("there are %d (%w)", len(list.Items), err)
		}
		if state = list.Items[0]; !wanted(state) {
			return fmt.Errorf("it is %s by %+v, with %+v: %s", state.Phase, state.Holder, state.Containers, state.Message)
		}
		return nil
	})
	return state
}

func isPushed(s v1alpha1.KeptState) bool { return s.Phase == v1alpha1.Kept && s.Containers[0].Pushed }

// awaitEvent waits for one about an object of that kind.
func (tr *trial) awaitEvent(kind, reason, fragment string) {
	tr.t.Helper()
	tr.Eventually("an event "+reason+" of a "+kind, func() error {
		said := tr.Kubectl("get", "events", "--field-selector=source=rekindled",
			`-o=jsonpath={range .items[*]}{.involvedObject.kind} {.reason} {.message}{"\n"}{end}`)
		for line := range strings.Lines(said) {
			if strings.HasPrefix(line, kind+" "+reason+" ") && strings.Contains(line, fragment) {
				return nil
			}
		}
		return errors.New(said)
	})
}

func (tr *trial) tryRekindle(args ...string) (string, error) {
	out, err := exec.CommandContext(tr.t.Context(), "rekindle", append(args, "-n", tr.Name)...).CombinedOutput()
	return string(out), err
}

func (tr *trial) rekindle(args ...string) string {
	tr.t.Helper()
	out, err := tr.tryRekindle(args...)
	if err != nil {
		tr.t.Fatalf("rekindle %q: %v\n%s", args, err, out)
	}
	return out
}

func says(t *testing.T, text string, fragments ...string) {
	t.Helper()
	for _, fragment := range fragments {
		if !strings.Contains(text, fragment) {
			t.Errorf("%q lacks %q", text, fragment)
		}
	}
}

// awaitNoCopies looks at the stores of both nodes.
func (tr *trial) awaitNoCopies() {
	tr.t.Helper()
	tr.Eventually("the nodes' copies to go", func() error {
		pattern := "/var/lib/rekindle/snapshots/" + tr.Name + "/*"
		here, _ := filepath.Glob(pattern)
		there, _ := filepath.Glob(testenv.OnSecondNode(pattern))
		if len(here)+len(there) > 0 {
			return fmt.Errorf("they have %q and %q", here, there)
		}
		return nil
	})
}

// drain evicts the pods of a node, which stays cordoned until the test ends.
func (tr *trial) drain(node string) *exec.Cmd {
	tr.t.Cleanup(func() { assert.Must(tr.t, exec.Command("kubectl", "uncordon", node).Run()) })
	cmd := exec.CommandContext(tr.t.Context(), "kubectl", "drain", node, "--force", "--delete-emptydir-data")
	cmd.Stderr = os.Stderr
	assert.Must(tr.t, cmd.Start())
	return cmd
}

// preferring lets a pod go to another node if it must.
func preferring(tmpl *corev1.PodTemplateSpec, node string) {
	tmpl.Spec.NodeSelector = nil
	isNode := corev1.NodeSelectorRequirement{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{node}}
	tmpl.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
		PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{
			{Weight: 100, Preference: corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{isNode}}},
		},
	}}
}
