package snapshot

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/kube"
	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/workload"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/v1alpha1"
)

// Describe returns a PodSnapshot of a pod. Without a name, the API server makes one up.
func Describe(pod *corev1.Pod, name string) *v1alpha1.PodSnapshot {
	s := &v1alpha1.PodSnapshot{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: name}}
	if name == "" {
		s.GenerateName = strings.TrimRight(fmt.Sprintf("%.57s", pod.Name), ".-") + "-"
	}
	s.Spec.Source.PodRef = v1alpha1.PodReference{Name: pod.Name, UID: pod.UID}
	return s
}

// Rehearse finds out whether Capture could create s, before anything else is changed for it.
func Rehearse(ctx context.Context, c *kube.Cluster, s *v1alpha1.PodSnapshot) error {
	return create(ctx, c, s.DeepCopy(), client.DryRunAll)
}

func create(ctx context.Context, c *kube.Cluster, s *v1alpha1.PodSnapshot, options ...client.CreateOption) error {
	err := c.Create(ctx, s, options...)
	switch {
	case meta.IsNoMatchError(err):
		return errors.New("the cluster has no PodSnapshots; install Rekindle's CRDs and controller")
	case apierrors.IsAlreadyExists(err):
		return fmt.Errorf("PodSnapshot %q exists already; delete it, or choose another name", s.Name)
	}
	return err
}

// Capture creates s and waits until it is Ready. One that has failed stays, to be looked at. One that
// is given up on is deleted, so that the pod is not frozen later, when nobody expects it.
func Capture(ctx context.Context, c *kube.Cluster, s *v1alpha1.PodSnapshot) error {
	if err := create(ctx, c, s); err != nil {
		return err
	}
	subject := "podsnapshot/" + s.Name
	err := c.Await(ctx, subject, func() (string, error) {
		var now v1alpha1.PodSnapshot
		if err := c.Get(ctx, client.ObjectKeyFromObject(s), &now); client.IgnoreNotFound(err) != nil {
			return "", err
		}
		if now.UID != s.UID || now.DeletionTimestamp != nil {
			return "", errors.New("it has been deleted")
		}
		*s = now
		return awaited(ctx, c, s)
	})
	if err == nil {
		return nil
	}
	if !meta.IsStatusConditionTrue(s.Status.Conditions, v1alpha1.Failed) {
		err = errors.Join(err, Delete(ctx, c, s))
	}
	return fmt.Errorf("%s: %w", subject, err)
}

// Delete removes a PodSnapshot that Capture has created, also after ctx has ended. A later one of its name stays.
func Delete(ctx context.Context, c *kube.Cluster, s *v1alpha1.PodSnapshot) error {
	ctx, cancel := kube.ForCleanUp(ctx, 30*time.Second)
	defer cancel()
	if err := c.Delete(ctx, s, client.Preconditions{UID: &s.UID}); !apierrors.IsConflict(err) {
		return client.IgnoreNotFound(err)
	}
	return nil
}

// AwaitPush waits for the first try to push a PodSnapshot that is Ready. It only says so if that
// fails or takes too long, because the snapshot is of use all the same.
func AwaitPush(ctx context.Context, c *kube.Cluster, s *v1alpha1.PodSnapshot) {
	subject := "podsnapshot/" + s.Name
	err := c.Await(ctx, subject, func() (string, error) {
		shared := meta.FindStatusCondition(s.Status.Conditions, v1alpha1.Shared)
		switch {
		case shared == nil || shared.Status == metav1.ConditionTrue:
			return "", nil
		case shared.Reason == string(reason.Pushing):
			return shared.Message, c.Get(ctx, client.ObjectKeyFromObject(s), s)
		}
		return "", errors.New(shared.Message)
	})
	if err != nil {
		c.Say(subject, "only node %s has it so far: %v", s.Status.Node, err)
	}
}

func awaited(ctx context.Context, c *kube.Cluster, s *v1alpha1.PodSnapshot) (string, error) {
	ready := meta.FindStatusCondition(s.Status.Conditions, v1alpha1.Ready)
	switch {
	case ready == nil:
		return "waiting for rekindle-controller", nil
	case ready.Status == metav1.ConditionTrue:
		return "", nil
	case ready.Reason == string(reason.PodNotFound):
		return "", fmt.Errorf("pod %s: %w", s.Spec.Source.PodRef.Name, ErrPodGone)
	case meta.IsStatusConditionTrue(s.Status.Conditions, v1alpha1.Failed), ready.Reason == string(reason.NodeUnsupported):
		return "", reason.Reason(ready.Reason).Because("%s: %s%s", ready.Reason, ready.Message, podTrouble(ctx, c, s))
	case ready.Reason == string(reason.Pending):
		return ready.Message + podTrouble(ctx, c, s), nil
	}
	return ready.Message, nil
}

func podTrouble(ctx context.Context, c *kube.Cluster, s *v1alpha1.PodSnapshot) string {
	var pod corev1.Pod
	key := client.ObjectKey{Namespace: s.Namespace, Name: s.Spec.Source.PodRef.Name}
	if c.Get(ctx, key, &pod) != nil || workload.Trouble(&pod) == "" {
		return ""
	}
	return " (" + workload.Trouble(&pod) + ")"
}
