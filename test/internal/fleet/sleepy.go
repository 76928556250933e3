package fleet

import (
	"context"
	"fmt"
	"net/http"
	"path/filepath"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/rekindle-dev/rekindle/test/testenv/kube"
	"github.com/rekindle-dev/rekindle/test/testenv/observe"
	"github.com/rekindle-dev/rekindle/test/testenv/wait"
)

// A Sleepy is a pod of the cluster's that may sleep. Kubelet probes it each second.
type Sleepy struct {
	ContainerID string
	Server      observe.Server
	Answer      string
}

// StartSleepy returns once the pod is Ready, and has answered. With after "", the pod has not opted in.
func StartSleepy(ctx context.Context, c kubernetes.Interface, after string, command ...string) (s Sleepy, _ error) {
	pods := c.CoreV1().Pods(metav1.NamespaceDefault)
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{GenerateName: "sleepy-"}, Spec: kube.Template().Spec}
	pod.Spec.Containers[0].Command = command
	pod.Spec.Containers[0].ReadinessProbe.TimeoutSeconds = 10
	if after != "" {
		pod.Annotations = map[string]string{"rekindle.dev/sleep-after": after}
	}
	pod, err := pods.Create(ctx, pod, metav1.CreateOptions{})
	if err != nil {
		return s, err
	}
	err = wait.For(ctx, observe.Patience, "pod "+pod.Name, func(ctx context.Context) error {
		now, err := pods.Get(ctx, pod.Name, metav1.GetOptions{})
		if err != nil || len(now.Status.ContainerStatuses) == 0 || !now.Status.ContainerStatuses[0].Ready {
			return fmt.Errorf("it is not ready (%w)", err)
		}
		s.ContainerID = filepath.Base(now.Status.ContainerStatuses[0].ContainerID)
		s.Server = observe.ServerAt(now.Status.PodIP)
		s.Answer, err = observe.Ask[string](ctx, s.Server, http.MethodGet, "/", "")
		return err
	})
	return s, err
}

// Expect asks for a path whose answer is known, and returns how long that took.
func (s Sleepy) Expect(ctx context.Context, path, want string) (time.Duration, error) {
	return (&Replica{Server: s.Server}).Expect(ctx, path, want)
}
