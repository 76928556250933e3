package kube

import (
	"fmt"
	"os/exec"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rekindle-dev/rekindle/test/testenv"
)

// Helm runs helm in the namespace, and returns what it printed. A failure shows the pods and their logs.
func (s *Space) Helm(args ...string) string {
	s.t.Helper()
	cmd := exec.CommandContext(s.t.Context(), "helm", append([]string{"--namespace", s.Name}, args...)...)
	cmd.Env = append(cmd.Environ(), "HELM_CACHE_HOME="+s.t.TempDir())
	out, err := cmd.CombinedOutput()
	if err != nil {
		s.t.Fatalf("helm %q: %v\n%s\n%s\n%s", args, err, out, s.Kubectl("describe", "pods"),
			s.Kubectl("logs", "-l", "app.kubernetes.io/name=rekindle", "--tail=40", "--ignore-errors"))
	}
	return string(out)
}

// InstallChart installs or upgrades the release rekindle, with values as for --set, and waits for its pods.
func (s *Space) InstallChart(chart string, values ...string) string {
	s.t.Helper()
	args := []string{"upgrade", "--install", "rekindle", chart, "--wait", "--timeout=4m",
		"--set=image.pullPolicy=Never,image.repository=" + testenv.ImageRepository}
	for _, value := range values {
		args = append(args, "--set="+value)
	}
	return s.Helm(args...)
}

// ChartPods waits until a component has that many pods, all Ready. None may have restarted.
func (s *Space) ChartPods(component string, count int) (pods []corev1.Pod) {
	s.t.Helper()
	s.Eventually("the pods of "+component, func() error {
		ofComponent := metav1.ListOptions{LabelSelector: "app.kubernetes.io/component=" + component}
		list, err := s.Client.CoreV1().Pods(s.Name).List(s.t.Context(), ofComponent)
		pods = list.Items
		if err != nil || len(pods) != count {
			return fmt.Errorf("there are %d, want %d (%w)", len(pods), count, err)
		}
		for _, pod := range pods {
			if len(pod.Status.ContainerStatuses) == 0 || !pod.Status.ContainerStatuses[0].Ready {
				return fmt.Errorf("%s is not ready", pod.Name)
			}
		}
		return nil
	})
	for _, pod := range pods {
		if status := pod.Status.ContainerStatuses[0]; status.RestartCount > 0 {
			s.t.Errorf("%s has restarted: %+v", pod.Name, status)
		}
	}
	return pods
}
