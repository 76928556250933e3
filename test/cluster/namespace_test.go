package cluster_test

import (
	"context"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/podspec"
	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/kube"
)

// unaware is a template that says nothing of Rekindle.
func unaware() *corev1.PodTemplateSpec {
	tmpl := kube.Template()
	tmpl.Annotations, tmpl.Spec.RuntimeClassName = nil, nil
	return tmpl
}

// admitted returns the mode and the RuntimeClass that the API server gives a pod, and what the commands foretell of that.
func admitted(t *testing.T, s *kube.Space, change func(*corev1.Pod)) (got, foretold string) {
	tmpl := unaware()
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: s.Name, Name: "trial"}, Spec: tmpl.Spec}
	change(pod)
	var class nodev1.RuntimeClass
	assert.Must(t, s.Objects.Get(t.Context(), client.ObjectKey{Name: podspec.AssignedClass}, &class))
	mode, className := pod.Annotations[modeKey], ptr.Deref(pod.Spec.RuntimeClassName, "")
	if podspec.LeftOut(pod) == "" && !settings.OptedIn(pod.Annotations) {
		mode = "auto"
	}
	if podspec.LeftOut(pod) == "" && className == "" && podspec.Unassigned(pod, &class) == "" {
		className = class.Name
	}
	assert.Must(t, s.Objects.Create(t.Context(), pod, client.DryRunAll))
	assert.Equal(t, "node selectors", len(pod.Spec.NodeSelector), 0)
	return pod.Annotations[modeKey] + "," + ptr.Deref(pod.Spec.RuntimeClassName, ""), mode + "," + className
}

func awaitAdmitted(t *testing.T, s *kube.Space, what string, change func(*corev1.Pod), want string) {
	t.Helper()
	s.Eventually(what, func() error {
		if got, foretold := admitted(t, s, change); got != want || foretold != want {
			return fmt.Errorf("it gets %q, and %q is foretold, want %q", got, foretold, want)
		}
		return nil
	})
}

func labelledSpace(t *testing.T) *kube.Space {
	s := kube.NewSpace(t)
	s.Kubectl("label", "namespace", s.Name, modeKey+"=auto")
	awaitAdmitted(t, s, "the label to count", func(*corev1.Pod) {}, "auto,rekindle-auto")
	return s
}

// It is not parallel, because other tests add Nodes that have no Rekindle.
func TestWhichPodsANamespaceOptsIn(t *testing.T) {
	s := labelledSpace(t)
	s.Apply("---\n{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: other}, handler: other}")
	defer s.Kubectl("delete", "runtimeclass", "other")
	annotated := func(key, value string) func(*corev1.Pod) {
		return func(p *corev1.Pod) { p.Annotations = map[string]string{key: value} }
	}
	gpu := corev1.ResourceList{"nvidia.com/gpu": resource.MustParse("1")}
	daemonSet := []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "DaemonSet", Name: "agent", UID: "uid"}}
	for name, c := range map[string]struct {
		change func(*corev1.Pod)
		want   string
	}{
		"never":          {annotated(modeKey, "never"), "never,"},
		"off":            {annotated(modeKey, " Off"), " Off,"},
		"never, a label": {func(p *corev1.Pod) { p.Labels = map[string]string{modeKey: "never"} }, ","},
		"manual":         {annotated(modeKey, "manual"), "manual,rekindle-auto"},
		"by name":        {annotated(restoreFromKey, "warm"), ",rekindle-auto"},
		"a revision":     {annotated("rekindle.dev/revision", "2"), "auto,rekindle-auto"},
		"our class":      {func(p *corev1.Pod) { p.Spec.RuntimeClassName = new("rekindle") }, "auto,rekindle"},
		"another class":  {func(p *corev1.Pod) { p.Spec.RuntimeClassName = new("other") }, ",other"},
		"Windows":        {func(p *corev1.Pod) { p.Spec.OS = &corev1.PodOS{Name: corev1.Windows} }, ","},
		"hostPID":        {func(p *corev1.Pod) { p.Spec.HostPID = true }, ","},
		"hostNetwork":    {func(p *corev1.Pod) { p.Spec.HostNetwork = true }, ","},
		"hostUsers":      {func(p *corev1.Pod) { p.Spec.HostUsers = new(false) }, ","},
		"a GPU":          {func(p *corev1.Pod) { p.Spec.Containers[0].Resources.Limits = gpu }, ","},
		"a Job's":        {func(p *corev1.Pod) { p.Labels = map[string]string{"job-name": "work"} }, ","},
		"no probe":       {func(p *corev1.Pod) { p.Spec.Containers[0].ReadinessProbe = nil }, ","},
		"a DaemonSet's":  {func(p *corev1.Pod) { p.OwnerReferences = daemonSet }, "auto,"},
		"bound":          {func(p *corev1.Pod) { p.Spec.NodeName = "new" }, "auto,"},
	} {
		awaitAdmitted(t, s, name, c.change, c.want)
	}
	got, _ := admitted(t, kube.NewSpace(t), func(*corev1.Pod) {})
	assert.Equal(t, "a pod of another namespace", got, ",")
}

func TestNoPodGetsAClassThatItsNodeMayLack(t *testing.T) {
	s := labelledSpace(t)
	plain := func(*corev1.Pod) {}
	tolerating := func(key string) func(*corev1.Pod) {
		return func(p *corev1.Pod) {
			p.Spec.Tolerations = []corev1.Toleration{{Key: key, Operator: corev1.TolerationOpExists}}
		}
	}
	bare := fakeNode(t, s, "")
	awaitAdmitted(t, s, "a node without Rekindle", plain, "auto,")
	s.Deploy(unaware())
	s.NewPods(1)[0].Ready().Expect(kube.Restored, "False", "WrongRuntime")
	contains(t, "the explanation", begin(t, s, "explain", "deploy/web").succeeds(), "some node has neither Rekindle nor a taint")

	s.Kubectl("taint", "node", bare.Name, "example.com/pool=gpu:NoSchedule")
	awaitAdmitted(t, s, "a pod that the taint keeps off", plain, "auto,rekindle-auto")
	awaitAdmitted(t, s, "a pod that tolerates another taint", tolerating("other"), "auto,rekindle-auto")
	awaitAdmitted(t, s, "a pod that tolerates it", tolerating("example.com/pool"), "auto,")
	awaitAdmitted(t, s, "a pod that tolerates all", tolerating(""), "auto,")

	t.Cleanup(func() { assert.Must(t, testenv.Controller.Start(context.Background())) })
	assert.Must(t, testenv.Controller.Stop(t.Context()))
	awaitAdmitted(t, s, "nobody watches the nodes", plain, "auto,")
}

func TestALabelIsAllThatAWorkloadNeeds(t *testing.T) {
	s := labelledSpace(t)
	file := manifest(t, deployment("web", 1, unaware()))
	contains(t, "the explanation", begin(t, s, "explain", "-f", inFile(t, file)).succeeds(), "can be captured and restored")
	baked := asJSON[[]stored](t, s, "bake", "-f", inFile(t, file))[0]
	s.Apply(file)
	s.NewPods(1)[0].Expect(kube.Restored, "True", "Restored", baked.ID).Ready()
	assert.Equal(t, "restored pods", asJSON[[]summary](t, s, "status")[0].Restored, 1)

	s.Kubectl("delete", "mutatingadmissionpolicybinding", podspec.AdmissionPolicy)
	t.Cleanup(func() { assert.Must(t, testenv.ApplyManifests(context.Background())) })
	contains(t, "without the policy", begin(t, s, "explain", "deploy/web").succeeds(), "label does nothing", "is not installed")
	doctorSays(t, "namespace-label", "Skipped")
}
