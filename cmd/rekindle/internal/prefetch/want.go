package prefetch

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/kube"
	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/snapshot"
	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/workload"
	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/api/v1alpha1"
	"github.com/rekindle-dev/rekindle/plugin/podspec"
)

// Resolve takes a snapshot's name, or a workload with its kind.
func Resolve(ctx context.Context, c *kube.Cluster, namespace, argument string) (exchange.Want, error) {
	kind, name, hasKind := strings.Cut(argument, "/")
	if !hasKind {
		return byName(ctx, c, namespace, argument)
	}
	if slices.Contains([]string{"snapshot", "podsnapshot", "podsnapshots"}, strings.ToLower(kind)) {
		return byName(ctx, c, namespace, name)
	}
	w, err := workload.Find(ctx, c, argument, namespace)
	if err != nil {
		return exchange.Want{}, err
	}
	return forWorkload(ctx, c, w)
}

// byName waits for a PodSnapshot that is on its way. A name that has none may be an annotation's.
func byName(ctx context.Context, c *kube.Cluster, namespace, name string) (exchange.Want, error) {
	want := exchange.Want{Namespace: namespace, Name: name}
	if err := settings.CheckName(name); err != nil {
		return want, fmt.Errorf("%q is not a snapshot's name; give one, or a workload as KIND/NAME", name)
	}
	s := &v1alpha1.PodSnapshot{}
	err := c.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, s)
	if meta.IsNoMatchError(err) {
		return want, nil
	}
	if err != nil {
		return want, client.IgnoreNotFound(err)
	}
	if !meta.IsStatusConditionTrue(s.Status.Conditions, v1alpha1.Ready) {
		return want, fmt.Errorf("PodSnapshot %q is not Ready; `kubectl describe podsnapshot %[1]s` says why", name)
	}
	snapshot.AwaitPush(ctx, c, s)
	for _, container := range s.Status.Containers {
		want.Containers = append(want.Containers, container.Name)
	}
	return want, nil
}

func forWorkload(ctx context.Context, c *kube.Cluster, named workload.Workload) (exchange.Want, error) {
	w, err := named.Admitted(workload.ReadAdmission(ctx, c, named.Namespace)).LoadPods(ctx, c)
	if err != nil {
		return exchange.Want{}, err
	}
	request, err := settings.Parse(w.Template.Annotations)
	switch {
	case !w.OptedIn():
		return exchange.Want{}, settings.NotOptedIn()
	case err != nil:
		return exchange.Want{}, err
	case request.RestoreFrom != nil:
		return byName(ctx, c, w.Namespace, request.RestoreFrom.Name)
	}
	pod := &corev1.Pod{ObjectMeta: w.Template.ObjectMeta, Spec: w.Template.Spec}
	labels, err := w.PodLabels(ctx, c)
	want := podspec.Want(w.Namespace, labels, request, pod)
	if len(w.Pods) > 0 { // which admission may have changed
		want.Hints = slices.Compact(append(want.Hints, podspec.Hints(nil, w.Pods[0])...))
	}
	return want, err
}
