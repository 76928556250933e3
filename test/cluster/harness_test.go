package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/observe"
	"github.com/rekindle-dev/rekindle/test/testenv/wait"
)

const (
	checkpointed = "rekindle.dev/Checkpointed"
	restored     = "rekindle.dev/Restored"
	settled      = "rekindle.dev/Settled"

	containersKey = "rekindle.dev/containers"
	warmProbe     = "checkpointReadinessProbe: {httpGet: {path: /warm, port: http}}"
	hook          = "{httpPost: {path: /hook, port: http}}"
	httpLifecycle = "lifecycle: {preCheckpoint: " + hook + ", postCheckpoint: " + hook + ", postRestore: " + hook + "}"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %#v, want %#v", what, got, want)
	}
}

// A space is a namespace that one test has to itself.
type space struct {
	t      *testing.T
	name   string
	client kubernetes.Interface
}

func newSpace(t *testing.T) *space {
	config, err := testenv.AdminConfig()
	must(t, err)
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	s := &space{t: t, client: kubernetes.NewForConfigOrDie(config)}
	namespace, err := s.client.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}, metav1.CreateOptions{})
	must(t, err)
	s.name = namespace.Name
	t.Cleanup(func() {
		ctx, now := context.Background(), metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}
		must(t, errors.Join(
			s.client.AppsV1().Deployments(s.name).DeleteCollection(ctx, now, metav1.ListOptions{}),
			s.client.CoreV1().Pods(s.name).DeleteCollection(ctx, now, metav1.ListOptions{}),
			s.client.CoreV1().Namespaces().Delete(ctx, s.name, now),
			observe.RemoveSnapshots(ctx, s.name)))
	})
	s.eventually("the service account", func() error {
		_, err := s.client.CoreV1().ServiceAccounts(s.name).Get(t.Context(), "default", metav1.GetOptions{})
		return err
	})
	return s
}

func (s *space) eventually(what string, check func() error) {
	s.t.Helper()
	must(s.t, wait.For(s.t.Context(), observe.Patience, what, func(context.Context) error { return check() }))
}

func (s *space) kubectl(args ...string) string {
	s.t.Helper()
	out, err := exec.CommandContext(s.t.Context(), "kubectl", append([]string{"-n", s.name}, args...)...).CombinedOutput()
	if err != nil {
		s.t.Fatalf("kubectl %q: %v\n%s", args, err, out)
	}
	return string(out)
}

func puppet(name string, port int32, setup ...string) corev1.Container {
	return corev1.Container{
		Name: name, Image: testenv.WorkloadsImage, ImagePullPolicy: corev1.PullNever,
		Command:        observe.Puppet(append(setup, fmt.Sprint("port = ", port))...),
		Ports:          []corev1.ContainerPort{{Name: "http", ContainerPort: port}},
		ReadinessProbe: &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Port: intstr.FromInt32(port)}}, PeriodSeconds: 1},
	}
}

// template runs the puppet. Without settings it has only the one annotation that opts in.
func template(settings ...string) *corev1.PodTemplateSpec {
	annotations := map[string]string{"rekindle.dev/snapshot": "auto"}
	if len(settings) > 0 {
		annotations[containersKey] = "- {name: main, " + strings.Join(settings, ", ") + "}"
	}
	return &corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Annotations: annotations, Labels: map[string]string{"app": "test"}},
		Spec:       corev1.PodSpec{RuntimeClassName: new(testenv.RuntimeHandler), Containers: []corev1.Container{puppet("main", 8080)}},
	}
}

func setUp(template *corev1.PodTemplateSpec, source ...string) {
	template.Spec.Containers[0].Command = append(template.Spec.Containers[0].Command, source...)
}

func (s *space) deploy(template *corev1.PodTemplateSpec) {
	s.t.Helper()
	_, err := s.client.AppsV1().Deployments(s.name).Create(s.t.Context(), &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: "web"},
		Spec:       appsv1.DeploymentSpec{Selector: &metav1.LabelSelector{MatchLabels: template.Labels}, Template: *template},
	}, metav1.CreateOptions{})
	must(s.t, err)
}

// newPods waits for a number of pods other than the known ones.
func (s *space) newPods(count int, known ...*pod) (pods []*pod) {
	s.t.Helper()
	s.eventually("new pods", func() error {
		list, err := s.client.CoreV1().Pods(s.name).List(s.t.Context(), metav1.ListOptions{})
		pods = nil
		for _, item := range list.Items {
			if !slices.ContainsFunc(known, func(p *pod) bool { return p.name == item.Name }) {
				pods = append(pods, &pod{space: s, name: item.Name})
			}
		}
		if len(pods) != count {
			return fmt.Errorf("there are %d, want %d (%w)", len(pods), count, err)
		}
		return nil
	})
	return pods
}

func (s *space) run(template *corev1.PodTemplateSpec) *pod {
	s.t.Helper()
	meta := *template.ObjectMeta.DeepCopy()
	meta.GenerateName = "pod-"
	created, err := s.client.CoreV1().Pods(s.name).Create(s.t.Context(), &corev1.Pod{ObjectMeta: meta, Spec: template.Spec}, metav1.CreateOptions{})
	must(s.t, err)
	return &pod{space: s, name: created.Name}
}

type pod struct {
	*space
	name string
}

// await returns the pod once check has no complaint.
func (p *pod) await(what string, check func(*corev1.Pod) error) (current *corev1.Pod) {
	p.t.Helper()
	p.eventually(what+" of pod "+p.name, func() (err error) {
		if current, err = p.client.CoreV1().Pods(p.space.name).Get(p.t.Context(), p.name, metav1.GetOptions{}); err != nil {
			return err
		}
		return check(current)
	})
	return current
}

// expect waits for a condition with a reason, and a message that says each fragment.
func (p *pod) expect(kind corev1.PodConditionType, status corev1.ConditionStatus, reason string, fragments ...string) *pod {
	p.t.Helper()
	p.await(fmt.Sprintf("%s=%s %s", kind, status, reason), func(current *corev1.Pod) error {
		for _, c := range current.Status.Conditions {
			lacks := func(fragment string) bool { return !strings.Contains(c.Message, fragment) }
			if c.Type == kind && c.Status == status && c.Reason == reason && !slices.ContainsFunc(fragments, lacks) {
				return nil
			}
		}
		return fmt.Errorf("the conditions are %+v", current.Status.Conditions)
	})
	return p
}

func (p *pod) captured() *pod { return p.expect(checkpointed, "True", "Captured") }
func (p *pod) restored() *pod { return p.expect(restored, "True", "Restored") }
func (p *pod) ready() *pod    { return p.expect(corev1.PodReady, "True", "") }

func (p *pod) server(port int) observe.Server {
	p.t.Helper()
	return observe.ServerOn(p.await("the IP", func(current *corev1.Pod) error {
		if current.Status.PodIP == "" {
			return errors.New("it has none")
		}
		return nil
	}).Status.PodIP, port)
}

func eval[T any](p *pod, source string) T {
	p.t.Helper()
	value, err := observe.Eval[T](p.t.Context(), p.server(8080), source)
	must(p.t, err)
	return value
}

func (p *pod) token() string { return eval[string](p, "token") }

// awaitEvents waits until Rekindle's events on the pod have exactly these reasons, in any order.
func (p *pod) awaitEvents(reasons ...string) (events []corev1.Event) {
	p.t.Helper()
	p.eventually("the events", func() error {
		list, err := p.client.CoreV1().Events(p.space.name).List(p.t.Context(), metav1.ListOptions{FieldSelector: "source=rekindled,involvedObject.name=" + p.name})
		var got []string
		for _, event := range list.Items {
			got = append(got, event.Reason)
		}
		if events = list.Items; !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(reasons))) {
			return fmt.Errorf("they are %q, want %q (%w)", got, reasons, err)
		}
		return nil
	})
	return events
}

// awaitRestart waits until the main container runs again after a number of restarts.
func (p *pod) awaitRestart(count int32) corev1.ContainerStatus {
	p.t.Helper()
	return p.await("a restart", func(current *corev1.Pod) error {
		if status := current.Status.ContainerStatuses[0]; status.RestartCount != count || status.State.Running == nil {
			return fmt.Errorf("the container is %+v", status)
		}
		return nil
	}).Status.ContainerStatuses[0]
}
