package kube

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/observe"
)

// Rekindle's pod conditions.
const (
	Checkpointed = "rekindle.dev/Checkpointed"
	Restored     = "rekindle.dev/Restored"
	Settled      = "rekindle.dev/Settled"
	Healthy      = "rekindle.dev/Healthy"
	KeepsState   = "rekindle.dev/KeepsState"
	Asleep       = "rekindle.dev/Asleep"
)

// A Pod is known by its name. Its methods wait, and fail the test if that is in vain.
type Pod struct {
	*Space
	Name string
}

// Await returns the pod once check has no complaint.
func (p *Pod) Await(what string, check func(*corev1.Pod) error) (current *corev1.Pod) {
	p.t.Helper()
	p.Eventually(what+" of pod "+p.Name, func() (err error) {
		current, err = p.Client.CoreV1().Pods(p.Space.Name).Get(p.t.Context(), p.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		return check(current)
	})
	return current
}

// Expect waits for a condition with a reason, and a message that says each fragment.
func (p *Pod) Expect(kind corev1.PodConditionType, status corev1.ConditionStatus, reason string, fragments ...string) *Pod {
	p.t.Helper()
	p.Await(fmt.Sprintf("%s=%s %s", kind, status, reason), func(current *corev1.Pod) error {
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

// Captured waits for a capture.
func (p *Pod) Captured() *Pod { return p.Expect(Checkpointed, "True", "Captured") }

// Restored waits for a restore.
func (p *Pod) Restored() *Pod { return p.Expect(Restored, "True", "Restored") }

// Ready waits for the Ready condition.
func (p *Pod) Ready() *Pod { return p.Expect(corev1.PodReady, "True", "") }

// Asleep waits until the pod sleeps.
func (p *Pod) Asleep() *Pod {
	p.t.Helper()
	return p.Expect(Asleep, "True", "Idle")
}

// Server waits for the pod's IP.
func (p *Pod) Server(port int) observe.Server {
	p.t.Helper()
	return observe.ServerOn(p.Await("the IP", func(current *corev1.Pod) error {
		if current.Status.PodIP == "" {
			return errors.New("it has none")
		}
		return nil
	}).Status.PodIP, port)
}

// Eval runs Python in the pod's puppet, and returns the value of its last expression.
func Eval[T any](p *Pod, source string) T {
	p.t.Helper()
	value, err := observe.Eval[T](p.t.Context(), p.Server(8080), source)
	assert.Must(p.t, err)
	return value
}

// Token is equal only in puppets that descend from one start.
func (p *Pod) Token() string { return Eval[string](p, "token") }

// AwaitEvents waits until Rekindle's events on the pod have exactly these reasons, in any order.
func (p *Pod) AwaitEvents(reasons ...string) (events []corev1.Event) {
	p.t.Helper()
	p.Eventually("the events", func() error {
		ofPod := metav1.ListOptions{FieldSelector: "source=rekindled,involvedObject.name=" + p.Name}
		list, err := p.Client.CoreV1().Events(p.Space.Name).List(p.t.Context(), ofPod)
		var got []string
		for _, event := range list.Items {
			got = append(got, event.Reason)
		}
		events = list.Items
		if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(reasons))) {
			return fmt.Errorf("they are %q, want %q (%w)", got, reasons, err)
		}
		return nil
	})
	return events
}

// AwaitRestart waits until the main container runs again after a number of restarts.
func (p *Pod) AwaitRestart(count int32) corev1.ContainerStatus {
	p.t.Helper()
	return p.Await("a restart", func(current *corev1.Pod) error {
		if status := current.Status.ContainerStatuses[0]; status.RestartCount != count || status.State.Running == nil {
			return fmt.Errorf("the container is %+v", status)
		}
		return nil
	}).Status.ContainerStatuses[0]
}
