package controller

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
)

// startupTaint takes a taint off the Nodes whose checks have passed. NodeRestriction forbids that to the daemon.
type startupTaint struct {
	clients
	key string
}

func checkTaintKey(key string) error {
	if key != "" && len(validation.IsQualifiedName(key)) > 0 {
		return fmt.Errorf("the start-up taint is %q; give only its key, without a value or an effect", key)
	}
	if domain, _, _ := strings.Cut(key, "/"); domain == "node.kubernetes.io" || domain == "node-role.kubernetes.io" {
		return fmt.Errorf("the start-up taint %s is one of Kubernetes' own; give Rekindle a key to itself", key)
	}
	return nil
}

func (r startupTaint) register(mgr manager.Manager) error {
	if r.key == "" {
		return nil
	}
	return builder.ControllerManagedBy(mgr).Named("startuptaint").For(&corev1.Node{}).
		WithOptions(controller.Options{RateLimiter: retries()}).
		Complete(r)
}

func (r startupTaint) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	node := &corev1.Node{}
	if err := r.Get(ctx, request.NamespacedName, node); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	isOurs := func(taint corev1.Taint) bool { return taint.Key == r.key }
	if !isChecked(node) || !slices.ContainsFunc(node.Spec.Taints, isOurs) {
		return reconcile.Result{}, nil
	}
	// A patch replaces the whole list, from which others take their own taints at about this time.
	patch := client.MergeFromWithOptions(node.DeepCopy(), client.MergeFromWithOptimisticLock{})
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, isOurs)
	return reconcile.Result{}, ignoreStale(r.Patch(ctx, node, patch))
}

// shrinkNode keeps what [startupTaint] and [fences] read.
func shrinkNode(node *corev1.Node) {
	kept := map[string]string{exchange.CheckedKey: node.Annotations[exchange.CheckedKey]}
	if info, _ := exchange.Info(node.Annotations); info.Sandboxed {
		kept[exchange.InfoKey] = exchange.Encode(exchange.NodeInfo{Sandboxed: true})
	}
	*node = corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name: node.Name, UID: node.UID, ResourceVersion: node.ResourceVersion,
			Annotations: kept,
		},
		Spec: corev1.NodeSpec{Taints: node.Spec.Taints},
	}
}
