// Package kube runs pods in the environment's cluster, and waits for what becomes of them.
package kube

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/observe"
	"github.com/rekindle-dev/rekindle/test/testenv/wait"
)

// A Space is a namespace that one test has to itself.
type Space struct {
	t      *testing.T
	Name   string
	Client kubernetes.Interface
	// Objects knows Rekindle's resources too.
	Objects client.Client
}

// NewSpace makes a namespace, which goes with its pods and snapshots when the test ends.
func NewSpace(t *testing.T) *Space {
	config, err := testenv.AdminConfig()
	assert.Must(t, err)
	config.QPS = -1
	config.WarningHandler = rest.NoWarnings{}
	s := &Space{t: t, Client: kubernetes.NewForConfigOrDie(config)}
	s.Objects, err = Connect()
	assert.Must(t, err)
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}
	namespace, err = s.Client.CoreV1().Namespaces().Create(t.Context(), namespace, metav1.CreateOptions{})
	assert.Must(t, err)
	s.Name = namespace.Name
	t.Cleanup(func() {
		ctx := context.Background()
		now := metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}
		assert.Must(t, errors.Join(
			s.Client.AppsV1().Deployments(s.Name).DeleteCollection(ctx, now, metav1.ListOptions{}),
			s.Client.AppsV1().StatefulSets(s.Name).DeleteCollection(ctx, now, metav1.ListOptions{}),
			s.Client.AppsV1().DaemonSets(s.Name).DeleteCollection(ctx, now, metav1.ListOptions{}),
			s.Client.CoreV1().Pods(s.Name).DeleteCollection(ctx, now, metav1.ListOptions{}),
			s.Client.CoreV1().Namespaces().Delete(ctx, s.Name, now),
			observe.RemoveSnapshots(ctx, s.Name)))
	})
	s.Eventually("the service account", func() error {
		_, err := s.Client.CoreV1().ServiceAccounts(s.Name).Get(t.Context(), "default", metav1.GetOptions{})
		return err
	})
	return s
}

// Eventually waits until check has no complaint, also in a test's clean-up.
func (s *Space) Eventually(what string, check func() error) {
	s.t.Helper()
	ctx := context.WithoutCancel(s.t.Context())
	assert.Must(s.t, wait.For(ctx, observe.Patience, what, func(context.Context) error { return check() }))
}

// Kubectl runs kubectl in the namespace, and returns what it printed.
func (s *Space) Kubectl(args ...string) string {
	s.t.Helper()
	out, err := exec.CommandContext(s.t.Context(), "kubectl", append([]string{"-n", s.Name}, args...)...).CombinedOutput()
	if err != nil {
		s.t.Fatalf("kubectl %q: %v\n%s", args, err, out)
	}
	return string(out)
}

// Deploy creates the Deployment web, with one replica.
func (s *Space) Deploy(template *corev1.PodTemplateSpec) {
	s.t.Helper()
	_, err := s.Client.AppsV1().Deployments(s.Name).Create(s.t.Context(), &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: "web"},
		Spec:       appsv1.DeploymentSpec{Selector: &metav1.LabelSelector{MatchLabels: template.Labels}, Template: *template},
	}, metav1.CreateOptions{})
	assert.Must(s.t, err)
}

// NewPods waits for a number of pods other than the known ones.
func (s *Space) NewPods(count int, known ...*Pod) (pods []*Pod) {
	s.t.Helper()
	s.Eventually("new pods", func() error {
		list, err := s.Client.CoreV1().Pods(s.Name).List(s.t.Context(), metav1.ListOptions{})
		pods = nil
		for _, item := range list.Items {
			if !slices.ContainsFunc(known, func(p *Pod) bool { return p.Name == item.Name }) {
				pods = append(pods, &Pod{Space: s, Name: item.Name})
			}
		}
		if len(pods) != count {
			return fmt.Errorf("there are %d, want %d (%w)", len(pods), count, err)
		}
		return nil
	})
	return pods
}

// Run creates a pod, and does not wait for it.
func (s *Space) Run(template *corev1.PodTemplateSpec) *Pod {
	s.t.Helper()
	meta := *template.ObjectMeta.DeepCopy()
	meta.GenerateName = "pod-"
	pod := &corev1.Pod{ObjectMeta: meta, Spec: template.Spec}
	created, err := s.Client.CoreV1().Pods(s.Name).Create(s.t.Context(), pod, metav1.CreateOptions{})
	assert.Must(s.t, err)
	return &Pod{Space: s, Name: created.Name}
}
