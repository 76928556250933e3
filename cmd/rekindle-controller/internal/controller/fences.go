package controller

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
	"github.com/rekindle-dev/rekindle/plugin/podspec"
)

// classPeriod paces the look at the RuntimeClass. A watch would keep the controller from starting without the right to it.
const classPeriod = 5 * time.Second

// fences tells the admission policy whether a pod could be scheduled to a node that lacks the runtime handler.
type fences struct{ clients }

func (r fences) register(mgr manager.Manager) error {
	class := func(context.Context, client.Object) []reconcile.Request {
		return []reconcile.Request{{NamespacedName: client.ObjectKey{Name: podspec.AssignedClass}}}
	}
	matters := predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		before, after := e.ObjectOld.(*corev1.Node), e.ObjectNew.(*corev1.Node)
		return isServed(before) != isServed(after) || fenceOf(before) != fenceOf(after)
	}}
	return builder.ControllerManagedBy(mgr).Named("fences").
		Watches(&corev1.Node{}, handler.EnqueueRequestsFromMapFunc(class), builder.WithPredicates(matters)).
		WithOptions(controller.Options{RateLimiter: retries()}).
		Complete(r)
}

func (r fences) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	again := reconcile.Result{RequeueAfter: classPeriod}
	class := classStub()
	err := r.live.Get(ctx, request.NamespacedName, class)
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		return again, nil
	}
	var nodes corev1.NodeList
	if err == nil {
		err = r.List(ctx, &nodes, client.UnsafeDisableDeepCopy)
	}
	if err != nil {
		return reconcile.Result{}, err
	}
	wanted := fencesOf(nodes.Items)
	present, has := class.Annotations[podspec.FencesKey]
	if has == (wanted != nil) && (!has || present == *wanted) {
		return again, nil
	}
	if err := r.annotate(ctx, class, podspec.FencesKey, wanted); err != nil {
		return reconcile.Result{}, err
	}
	return again, nil
}

// withdraw is for a controller that is ending, and so will not hear of the next node.
func (r fences) withdraw(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	if err := r.annotate(ctx, classStub(), podspec.FencesKey, nil); err != nil && !apierrors.IsForbidden(err) {
		slog.Warn("pods still get the RuntimeClass of their namespace's label", "error", err)
	}
}

func classStub() *metav1.PartialObjectMetadata {
	class := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: podspec.AssignedClass}}
	class.SetGroupVersionKind(nodev1.SchemeGroupVersion.WithKind("RuntimeClass"))
	return class
}

// fencesOf returns nil if no node has the handler, or one without it is open to any pod.
func fencesOf(nodes []corev1.Node) *string {
	var keys []string
	for i := range nodes {
		if !isServed(&nodes[i]) {
			keys = append(keys, fenceOf(&nodes[i]))
		}
	}
	if len(keys) == len(nodes) || slices.Contains(keys, "") {
		return nil
	}
	slices.Sort(keys)
	return new(strings.Join(slices.Compact(keys), ","))
}

func isChecked(node *corev1.Node) bool { return node.Annotations[exchange.CheckedKey] == "true" }

// isServed reports whether a pod runs on the node as well with the class as without it.
func isServed(node *corev1.Node) bool {
	info, _ := exchange.Info(node.Annotations)
	return isChecked(node) && !info.Sandboxed
}

// fenceOf returns the key of a taint that keeps pods off the node, or "". Those for a node's condition come and go.
func fenceOf(node *corev1.Node) string {
	for _, taint := range node.Spec.Taints {
		domain, _, _ := strings.Cut(taint.Key, "/")
		passing := domain == "node.kubernetes.io" || domain == "node.cloudprovider.kubernetes.io"
		if !passing && taint.Effect != corev1.TaintEffectPreferNoSchedule {
			return taint.Key
		}
	}
	return ""
}
