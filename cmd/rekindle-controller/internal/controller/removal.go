package controller

import (
	"cmp"
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/v1alpha1"
)

const (
	// removalPatience is how long a deletion waits for the node. After that the order waits on the Node.
	removalPatience = 5 * time.Second
	// maxRemovals keeps the orders for a dead node within the size that the API allows for annotations.
	maxRemovals = 800
)

func removalKey(s *v1alpha1.PodSnapshot) string { return exchange.RemovalPrefix + string(s.UID) }

// remove lets a PodSnapshot go once its node has removed the snapshots, or has been told to.
func (r snapshots) remove(ctx context.Context, s *v1alpha1.PodSnapshot) (reconcile.Result, error) {
	if !controllerutil.ContainsFinalizer(s, finalizer) {
		return reconcile.Result{}, nil
	}
	if ready := meta.FindStatusCondition(s.Status.Conditions, v1alpha1.Ready); ready == nil || ready.Reason != string(reason.Removing) {
		if err := r.withdraw(ctx, s, r.live); err != nil {
			return reconcile.Result{}, err
		}
		if err := r.orderRemoval(ctx, s); err != nil {
			return reconcile.Result{}, err
		}
		setCondition(&s.Status.Conditions, s, v1alpha1.Ready, false, reason.Removing.Because("the node has been told to remove the snapshot"))
		if err := r.Status().Update(ctx, s); err != nil {
			return reconcile.Result{}, err
		}
	}
	node, err := r.nodeOf(ctx, s)
	if err != nil {
		return reconcile.Result{}, err
	}
	if metav1.HasAnnotation(node.ObjectMeta, removalKey(s)) && time.Since(s.DeletionTimestamp.Time).Abs() < removalPatience {
		return reconcile.Result{RequeueAfter: 200 * time.Millisecond}, nil
	}
	return reconcile.Result{}, r.changeFinalizers(ctx, s, controllerutil.RemoveFinalizer)
}

// nodeOf returns a Node with no annotations in place of one that is gone, or was never known.
func (r snapshots) nodeOf(ctx context.Context, s *v1alpha1.PodSnapshot) (*metav1.PartialObjectMetadata, error) {
	node := nodeStub(s.Status.Node)
	if node.Name == "" {
		return node, nil
	}
	return node, client.IgnoreNotFound(r.live.Get(ctx, client.ObjectKeyFromObject(node), node))
}

func (r snapshots) orderRemoval(ctx context.Context, s *v1alpha1.PodSnapshot) error {
	node, err := r.nodeOf(ctx, s)
	switch err = cmp.Or(err, r.orderUnshare(ctx, s)); {
	case err != nil || node.UID == "":
		return err
	case len(exchange.Removals(node.Annotations)) >= maxRemovals:
		log.FromContext(ctx).Info("the node has too many removals waiting; use `rekindle rm` there once it is back", "node", node.Name)
		return nil
	}
	return r.annotate(ctx, node, "", exchange.Annotations{removalKey(s): &s.Namespace})
}
