package controller

import (
	"context"
	"errors"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
)

// errNotObserved is for a StatefulSet whose status does not name the revision of its present template yet.
var errNotObserved = errors.New("the StatefulSet's controller has yet to see its spec")

// owners reads from the API server itself, since a rollout deletes a pod a moment after the change of its template.
type owners struct {
	live client.Reader
	// read spares a Deployment with many pods a request for each. One that is gone is nil.
	read map[types.UID]client.Object
}

func newOwners(live client.Reader) owners { return owners{live, map[types.UID]client.Object{}} }

// controllerOf returns nil for one that is gone or going.
func controllerOf[T any, P interface {
	*T
	client.Object
}](ctx context.Context, o owners, of client.Object) (P, error) {
	ref := metav1.GetControllerOfNoCopy(of)
	if ref == nil {
		return nil, nil
	}
	if known, read := o.read[ref.UID]; read {
		owner, _ := known.(P)
		return owner, nil
	}
	owner := P(new(T))
	err := o.live.Get(ctx, client.ObjectKey{Namespace: of.GetNamespace(), Name: ref.Name}, owner)
	if client.IgnoreNotFound(err) != nil {
		return nil, err
	}
	if err != nil || owner.GetUID() != ref.UID || owner.GetDeletionTimestamp() != nil {
		owner = nil
	}
	o.read[ref.UID] = owner
	return owner, nil
}

func (o owners) futureOf(ctx context.Context, pod *corev1.Pod, all []*corev1.Pod) (future exchange.Future, err error) {
	future = exchange.Future{PodUID: string(pod.UID), Final: pod.DeletionTimestamp != nil}
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && owner.Kind == "StatefulSet" {
		err = o.addStatefulSet(ctx, &future, pod)
	} else if owner != nil {
		err = o.addDeployment(ctx, &future, pod)
		err = errors.Join(err, o.addSiblings(ctx, &future, pod, all))
	}
	if err != nil || !future.Final || future.Refusal != nil {
		return future, err
	}
	// A namespace's pods are deleted before their owners.
	var namespace corev1.Namespace
	err = o.live.Get(ctx, client.ObjectKey{Name: pod.Namespace}, &namespace)
	if namespace.DeletionTimestamp != nil {
		future.Refusal = new(reason.NotWanted.Because("its namespace is being deleted"))
	}
	return future, err
}

func newTemplate() *reason.Outcome {
	return new(reason.NotWanted.Because("its successor has another template"))
}

func (o owners) addStatefulSet(ctx context.Context, future *exchange.Future, pod *corev1.Pod) error {
	set, err := controllerOf[appsv1.StatefulSet](ctx, o, pod)
	if set == nil {
		future.Refusal = new(reason.NotWanted.Because("its StatefulSet has been deleted"))
		return err
	}
	if set.Status.ObservedGeneration < set.Generation {
		return errNotObserved
	}
	future.Owner = &exchange.Owner{Kind: "StatefulSet", Name: set.Name, UID: string(set.UID)}
	ordinal, _ := strconv.Atoi(strings.TrimPrefix(pod.Name, set.Name+"-")) // a StatefulSet lets go of any other pod
	place := int32(ordinal) - ptr.Deref(set.Spec.Ordinals, appsv1.StatefulSetOrdinals{}).Start
	future.Replaced = place >= 0 && place < ptr.Deref(set.Spec.Replicas, 1)
	revision := set.Status.UpdateRevision
	if rolling := set.Spec.UpdateStrategy.RollingUpdate; rolling != nil && place < ptr.Deref(rolling.Partition, 0) {
		revision = set.Status.CurrentRevision
	}
	retention := set.Spec.PersistentVolumeClaimRetentionPolicy
	losesVolumes := len(set.Spec.VolumeClaimTemplates) > 0 && retention != nil &&
		retention.WhenScaled == appsv1.DeletePersistentVolumeClaimRetentionPolicyType
	if pod.Labels[appsv1.ControllerRevisionHashLabelKey] != revision {
		future.Refusal = newTemplate()
	} else if losesVolumes && !future.Replaced {
		future.Refusal = new(reason.NotWanted.Because("its volumes are deleted with it, as its StatefulSet asks"))
	}
	return nil
}

func (o owners) addDeployment(ctx context.Context, future *exchange.Future, pod *corev1.Pod) error {
	future.Refusal = new(reason.NotWanted.Because("its Deployment has been deleted"))
	set, err := controllerOf[appsv1.ReplicaSet](ctx, o, pod)
	if set == nil {
		return err
	}
	deployment, err := controllerOf[appsv1.Deployment](ctx, o, set)
	if deployment == nil {
		return err
	}
	future.Owner = &exchange.Owner{Kind: "Deployment", Name: deployment.Name, UID: string(deployment.UID)}
	replicas := ptr.Deref(deployment.Spec.Replicas, 1)
	future.Replaced = replicas > 0
	template := set.Spec.Template.DeepCopy()
	delete(template.Labels, appsv1.DefaultDeploymentUniqueLabelKey)
	stays := deployment.Spec.Paused && ptr.Deref(set.Spec.Replicas, 1) > 0
	switch {
	case replicas > 1:
		future.Refusal = new(reason.NoSuccessor.Because("a Deployment of %d replicas gives a pod no single successor, "+
			"so its state is not kept; use one replica, or a StatefulSet", replicas))
	case !stays && !equality.Semantic.DeepEqual(*template, deployment.Spec.Template):
		future.Refusal = newTemplate()
	default:
		future.Refusal = nil
	}
	return nil
}
