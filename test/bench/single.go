package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/kubernetes"

	"github.com/rekindle-dev/rekindle/plugin/podspec"
	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/observe"
	"github.com/rekindle-dev/rekindle/test/testenv/wait"
)

// A single is a StatefulSet of one replica, which runs on the first node unless that is cordoned.
type single struct {
	client kubernetes.Interface
	name   string
	pod    *corev1.Pod
	answer string
}

// withSingle runs measure once the pod answers.
func withSingle(
	ctx context.Context, c kubernetes.Interface, template *corev1.PodTemplateSpec, measure func(*single) error,
) error {
	s := &single{client: c, name: "single-" + rand.String(5), pod: &corev1.Pod{}}
	template = template.DeepCopy()
	template.Labels = map[string]string{"app": s.name}
	template.Spec.Containers[0].ReadinessProbe = nil
	isFirst := corev1.NodeSelectorRequirement{
		Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{testenv.NodeName},
	}
	template.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
		PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{
			{Weight: 100, Preference: corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{isFirst}}},
		},
	}}
	_, err := c.AppsV1().StatefulSets(namespace).Create(ctx, &appsv1.StatefulSet{
		ObjectMeta: metav1.ObjectMeta{Name: s.name},
		Spec:       appsv1.StatefulSetSpec{Selector: &metav1.LabelSelector{MatchLabels: template.Labels}, Template: *template},
	}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	if err := s.awaitNext(ctx); err != nil {
		return err
	}
	return errors.Join(measure(s), s.remove(ctx))
}

func (s *single) get(ctx context.Context) (*corev1.Pod, error) {
	return s.client.CoreV1().Pods(namespace).Get(ctx, s.name+"-0", metav1.GetOptions{})
}

func (s *single) containerID() string {
	return filepath.Base(s.pod.Status.ContainerStatuses[0].ContainerID)
}

// awaitNext waits until another pod is Ready, and has answered.
func (s *single) awaitNext(ctx context.Context) error {
	return wait.For(ctx, observe.Patience, "the next pod", func(ctx context.Context) error {
		pod, err := s.get(ctx)
		if err != nil {
			return err
		}
		if pod.UID == s.pod.UID || podspec.Condition(pod, corev1.PodReady).Status != corev1.ConditionTrue {
			return fmt.Errorf("the conditions are %+v", pod.Status.Conditions)
		}
		s.answer, err = observe.Ask[string](ctx, observe.ServerAt(pod.Status.PodIP), http.MethodGet, "/", "")
		if err == nil {
			s.pod = pod
		}
		return err
	})
}

// replace adds the time from before the pod's deletion until its successor has answered.
func (s *single) replace(ctx context.Context, times *samples) error {
	settleDisk()
	began := time.Now()
	if err := s.client.CoreV1().Pods(namespace).Delete(ctx, s.pod.Name, metav1.DeleteOptions{}); err != nil {
		return err
	}
	err := s.awaitNext(ctx)
	times.addTime(time.Since(began))
	return err
}

// move is replace with the pod's node cordoned.
func (s *single) move(ctx context.Context, times *samples) error {
	node := s.pod.Spec.NodeName
	cordon := func(on bool) error {
		patch := fmt.Appendf(nil, `{"spec":{"unschedulable":%t}}`, on)
		_, err := s.client.CoreV1().Nodes().Patch(ctx, node, types.MergePatchType, patch, metav1.PatchOptions{})
		return err
	}
	if err := cordon(true); err != nil {
		return err
	}
	return errors.Join(s.replace(ctx, times), cordon(false))
}

func (s *single) remove(ctx context.Context) error {
	if err := s.client.AppsV1().StatefulSets(namespace).Delete(ctx, s.name, metav1.DeleteOptions{}); err != nil {
		return err
	}
	return removePod(ctx, s.client, s.pod.Name)
}
