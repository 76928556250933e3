package controller

import (
	"context"
	"errors"
	"reflect"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rekindle-dev/rekindle/plugin/api/reason"
)

// A family is a pod that was deleted at second 100, and all that it may belong to.
type family struct {
	client.Reader
	namespace  corev1.Namespace
	deployment appsv1.Deployment
	replicaSet appsv1.ReplicaSet
	set        appsv1.StatefulSet
	pods       []*corev1.Pod
}

func (f *family) Get(_ context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	all := []client.Object{&f.namespace, &f.deployment, &f.replicaSet, &f.set}
	for _, pod := range f.pods {
		all = append(all, pod)
	}
	for _, o := range all {
		if reflect.TypeOf(o) == reflect.TypeOf(into) && o.GetName() == key.Name {
			reflect.ValueOf(into).Elem().Set(reflect.ValueOf(o).Elem())
			return nil
		}
	}
	return apierrors.NewNotFound(schema.GroupResource{}, key.Name)
}

func at(second int64) *metav1.Time { return &metav1.Time{Time: time.Unix(second, 0)} }

func ownedBy(kind, name string) []metav1.OwnerReference {
	return []metav1.OwnerReference{{Kind: kind, Name: name, UID: types.UID(kind), Controller: new(true)}}
}

func newFamily(kind string) *family {
	f := &family{}
	f.namespace.Name = "shop"
	f.deployment.ObjectMeta = metav1.ObjectMeta{Name: "web", UID: "Deployment"}
	f.replicaSet.ObjectMeta = metav1.ObjectMeta{Name: "web-1", UID: "ReplicaSet", OwnerReferences: ownedBy("Deployment", "web")}
	f.replicaSet.Spec.Template.Labels = map[string]string{appsv1.DefaultDeploymentUniqueLabelKey: "1"}
	f.set.ObjectMeta = metav1.ObjectMeta{Name: "web", UID: "StatefulSet"}
	f.set.Status = appsv1.StatefulSetStatus{CurrentRevision: "1", UpdateRevision: "1"}
	f.pods = []*corev1.Pod{{ObjectMeta: metav1.ObjectMeta{
		Namespace: "shop", Name: "web-0", UID: "pod", CreationTimestamp: *at(50), DeletionTimestamp: at(100),
		Labels:          map[string]string{appsv1.ControllerRevisionHashLabelKey: "1"},
		OwnerReferences: ownedBy(kind, map[string]string{"StatefulSet": "web", "ReplicaSet": "web-1"}[kind]),
	}}}
	return f
}

func (f *family) sibling(created int64, deleted *metav1.Time) *corev1.Pod {
	other := f.pods[0].DeepCopy()
	other.Name, other.UID, other.CreationTimestamp, other.DeletionTimestamp = "other", "other", *at(created), deleted
	f.pods = append(f.pods, other)
	return other
}

func TestOnlyStateWithASuccessorIsWanted(t *testing.T) {
	const set, replicaSet = "StatefulSet", "ReplicaSet"
	zero := new(int32(0))
	for name, c := range map[string]struct {
		kind     string
		change   func(*family)
		refusal  reason.Reason
		replaced bool
	}{
		"a pod that stands alone": {set, func(f *family) { f.pods[0].OwnerReferences = nil }, "", false},
		"a namespace that goes":   {set, func(f *family) { f.namespace.DeletionTimestamp = at(99) }, reason.NotWanted, true},

		"an ordinal":              {set, func(*family) {}, "", true},
		"an ordinal at zero":      {set, func(f *family) { f.set.Spec.Replicas = zero }, "", false},
		"a StatefulSet's rollout": {set, func(f *family) { f.set.Status.UpdateRevision = "2" }, reason.NotWanted, true},
		"below the partition": {set, func(f *family) {
			f.set.Status.UpdateRevision = "2"
			f.set.Spec.UpdateStrategy.RollingUpdate = &appsv1.RollingUpdateStatefulSetStrategy{Partition: new(int32(1))}
		}, "", true},
		"a StatefulSet made again": {set, func(f *family) { f.set.UID = "new" }, reason.NotWanted, false},
		"claims that go with it": {set, func(f *family) {
			f.set.Spec.Replicas, f.set.Spec.VolumeClaimTemplates = zero, []corev1.PersistentVolumeClaim{{}}
			retention := appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{WhenScaled: "Delete"}
			f.set.Spec.PersistentVolumeClaimRetentionPolicy = &retention
		}, reason.NotWanted, false},

		"one replica":    {replicaSet, func(*family) {}, "", true},
		"at zero":        {replicaSet, func(f *family) { f.deployment.Spec.Replicas = zero }, "", false},
		"two replicas":   {replicaSet, func(f *family) { f.deployment.Spec.Replicas = new(int32(2)) }, reason.NoSuccessor, true},
		"a new template": {replicaSet, func(f *family) { f.deployment.Spec.Template.Spec.Hostname = "x" }, reason.NotWanted, true},
		"a rollout that is paused": {replicaSet, func(f *family) {
			f.deployment.Spec.Template.Spec.Hostname, f.deployment.Spec.Paused = "x", true
		}, "", true},
		"it is deleted":       {replicaSet, func(f *family) { f.deployment.DeletionTimestamp = at(99) }, reason.NotWanted, false},
		"with its successor":  {replicaSet, func(f *family) { f.sibling(100, nil) }, "", true},
		"with an earlier pod": {replicaSet, func(f *family) { f.sibling(10, at(50)) }, "", true},
		"with an evicted pod": {replicaSet, func(f *family) { f.sibling(10, nil).Status.Phase = corev1.PodFailed }, "", true},
		"a replica stays":     {replicaSet, func(f *family) { f.sibling(60, nil) }, reason.NoSuccessor, true},
		"a replica goes too":  {replicaSet, func(f *family) { f.sibling(60, at(100)) }, reason.NoSuccessor, true},
	} {
		f := newFamily(c.kind)
		c.change(f)
		future, err := newOwners(f).futureOf(t.Context(), f.pods[0], f.pods)
		refusal := ptr.Deref(future.Refusal, reason.Outcome{})
		if err != nil || !future.Final || refusal.Reason != c.refusal || future.Replaced != c.replaced {
			t.Errorf("%s: %+v, %q (%v)", name, future, refusal, err)
		}
	}
}

func TestAStatefulSetThatIsBehindGivesNoAnswer(t *testing.T) {
	f := newFamily("StatefulSet")
	f.set.Generation = 1
	if _, err := newOwners(f).futureOf(t.Context(), f.pods[0], f.pods); !errors.Is(err, errNotObserved) {
		t.Errorf("the error is %v", err)
	}
}

func TestASuccessorHearsOfThePodThatLeaves(t *testing.T) {
	f := newFamily("ReplicaSet")
	future, err := newOwners(f).futureOf(t.Context(), f.sibling(100, nil), f.pods)
	if err != nil || future.Final || future.Leaving == nil || future.Leaving.Pod != "web-0" || future.Beside {
		t.Errorf("%+v (%v)", future, err)
	}
}

func TestAnEvictedPodDoesNotRunBesideItsSuccessor(t *testing.T) {
	f := newFamily("ReplicaSet")
	f.pods[0].DeletionTimestamp = nil
	successor := f.sibling(100, nil)
	for _, phase := range []corev1.PodPhase{corev1.PodRunning, corev1.PodFailed} {
		f.pods[0].Status.Phase = phase
		future, err := newOwners(f).futureOf(t.Context(), successor, f.pods)
		if err != nil || future.Beside != (phase == corev1.PodRunning) {
			t.Errorf("beside a pod that is %s: %+v (%v)", phase, future, err)
		}
	}
}
