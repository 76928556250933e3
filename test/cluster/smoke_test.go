package cluster_test

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/wait"
)

func TestSmoke(t *testing.T) {
	ctx := t.Context()
	config, err := testenv.AdminConfig()
	assert.Must(t, err)
	client, err := kubernetes.NewForConfig(config)
	assert.Must(t, err)
	pods := client.CoreV1().Pods(metav1.NamespaceDefault)
	pod, err := pods.Create(ctx, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "smoke-"},
		Spec: corev1.PodSpec{
			RuntimeClassName:              new(testenv.RuntimeHandler),
			TerminationGracePeriodSeconds: new(int64(0)),
			Containers: []corev1.Container{{
				Name:            "main",
				Image:           testenv.WorkloadsImage,
				ImagePullPolicy: corev1.PullNever,
				Command:         []string{"sh", "-c", "echo started; exec sleep infinity"},
			}},
		},
	}, metav1.CreateOptions{})
	assert.Must(t, err)
	defer func() { assert.Must(t, pods.Delete(ctx, pod.Name, metav1.DeleteOptions{})) }()

	expect := func(want string, args ...string) {
		t.Helper()
		assert.Must(t, wait.For(ctx, time.Minute, "kubectl "+args[0], func(ctx context.Context) error {
			if output, _ := exec.CommandContext(ctx, "kubectl", args...).CombinedOutput(); !strings.Contains(string(output), want) {
				return fmt.Errorf("got %q, want %q", output, want)
			}
			return nil
		}))
	}
	expect("started", "logs", pod.Name)
	expect("eyJ", "exec", pod.Name, "--", "cat", "/var/run/secrets/kubernetes.io/serviceaccount/token")
	expect("forbidden", "--kubeconfig=/etc/kubernetes/kubelet.conf", "get", "secrets")
}
