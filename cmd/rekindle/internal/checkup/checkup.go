// Package checkup holds the doctor's checks of the cluster.
package checkup

import (
	"context"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/kube"
	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/workload"
	"github.com/rekindle-dev/rekindle/install/doctor"
	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/api/v1alpha1"
	"github.com/rekindle-dev/rekindle/plugin/podspec"
)

const installChart = "install the Helm chart"

// Cluster checks the cluster's parts. nodeName is empty unless this runs on a node.
func Cluster(ctx context.Context, c *kube.Cluster, nodeName string) (r doctor.Report) {
	class := &nodev1.RuntimeClass{}
	err := c.Get(ctx, client.ObjectKey{Name: podspec.RuntimeClass}, class)
	if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
		r.Add("api-server", doctor.Failed(err, "check the kubeconfig, and that the API server can be reached"))
		return r
	}
	r.Add("api-server", doctor.Pass.Because("it answers"))
	nodes, nodesErr := c.Nodes(ctx)
	if apierrors.IsForbidden(nodesErr) && nodeName != "" { // a kubelet may read only its own
		nodes, nodesErr = c.Nodes(ctx, client.MatchingFields{"metadata.name": nodeName})
	}
	r.Add("runtime-class", checkClass(class, err, nodes))
	r.Add("nodes", checkNodes(nodes, nodesErr))
	crds := checkCRDs(c)
	r.Add("crds", crds)
	r.Add("controller", checkController(ctx, c, crds.Status == doctor.Pass))
	if crds.Status == doctor.Pass {
		r.Add("default-lifecycle", checkLifecycle(ctx, c))
	}
	r.Add("namespace-label", checkNamespaceLabel(ctx, c))
	r.Add("installer", checkInstaller(ctx, c))
	return r
}

func unreadable(err error) doctor.Check {
	if apierrors.IsForbidden(err) {
		return doctor.Skipped.Because("these credentials may not read it; an administrator's may")
	}
	return doctor.Failed(err, "check the API server, and try again")
}

func checkClass(class *nodev1.RuntimeClass, err error, nodes []metav1.PartialObjectMetadata) doctor.Check {
	switch {
	case apierrors.IsNotFound(err):
		for _, node := range nodes {
			if info, _ := exchange.Info(node.Annotations); info.DefaultRuntime {
				return doctor.Skipped.Because("there is none, and pods need none where Rekindle's is the default handler")
			}
		}
		return doctor.Fail.Because("there is no RuntimeClass %s", podspec.RuntimeClass).
			WithFix("%s, or apply install/cluster/runtimeclass.yaml", installChart)
	case err != nil:
		return unreadable(err)
	case class.Handler != podspec.RuntimeClass:
		return doctor.Fail.Because("its handler is %q", class.Handler).WithFix("delete it, and %s", installChart)
	case podspec.Disables(class):
		return doctor.Suspended.Because("its annotation %s turns capture and restore off in the cluster", podspec.DisabledKey)
	}
	return doctor.Pass.Because("%s", class.Name)
}

func checkNodes(nodes []metav1.PartialObjectMetadata, err error) doctor.Check {
	if err != nil {
		return unreadable(err)
	}
	var ready int
	var failing []string
	for _, node := range nodes {
		_, runs := exchange.Info(node.Annotations)
		if node.Labels[exchange.ReadyLabel] == "true" {
			ready++
		} else if runs {
			failing = append(failing, node.Name)
		}
	}
	switch {
	case len(failing) > 0:
		return doctor.Warning.Because("rekindled runs on %.300s, which it has not labelled %s",
			strings.Join(failing, ", "), exchange.ReadyLabel).WithFix("run `rekindle doctor` there")
	case ready == 0:
		return doctor.Fail.Because("no Node has the label %s", exchange.ReadyLabel).
			WithFix("%s, or run `rekindle install` on a node; check kubeconfig and node_name there", installChart)
	}
	return doctor.Pass.Because("%d of %d have the label %s", ready, len(nodes), exchange.ReadyLabel)
}

// checkCRDs asks discovery, which lists a resource once it is Established, and which anyone may read.
func checkCRDs(c *kube.Cluster) doctor.Check {
	var missing []string
	kinds := []string{"PodSnapshot", "ClusterLifecycle", "SnapshotInventory", "SnapshotRevocation"}
	for _, kind := range kinds {
		_, err := c.RESTMapper().RESTMapping(v1alpha1.GroupVersion.WithKind(kind).GroupKind(), v1alpha1.GroupVersion.Version)
		if meta.IsNoMatchError(err) {
			missing = append(missing, kind)
		} else if err != nil {
			return unreadable(err)
		}
	}
	switch len(missing) {
	case 0:
		return doctor.Pass.Because("all are served")
	case len(kinds):
		return doctor.Skipped.Because("they are not installed, and nodes work without them")
	}
	return doctor.Fail.Because("%s is not served", missing[0]).WithFix("upgrade the Helm chart, or apply install/crds")
}

func component(name string) client.MatchingLabels {
	return client.MatchingLabels{"app.kubernetes.io/name": "rekindle", "app.kubernetes.io/component": name}
}

func checkController(ctx context.Context, c *kube.Cluster, hasCRDs bool) doctor.Check {
	var list appsv1.DeploymentList
	if err := c.List(ctx, &list, component("controller")); err != nil {
		return unreadable(err)
	}
	if len(list.Items) == 0 {
		return doctor.Skipped.Because("the chart's is not installed, and nodes work without one")
	}
	d := list.Items[0]
	switch {
	case ptr.Deref(d.Spec.Replicas, 1) == 0:
		return doctor.Suspended.Because("it has no replicas, so PodSnapshots and changes to ClusterLifecycles wait; restores go on")
	case d.Status.ReadyReplicas > 0:
		return doctor.Pass.Because("%d of %d replicas are ready", d.Status.ReadyReplicas, d.Status.Replicas)
	case !hasCRDs:
		return doctor.Fail.Because("it waits for the CRDs").WithFix("upgrade the Helm chart, or apply install/crds")
	}
	return doctor.Fail.Because("no replica is ready").
		WithFix("see `kubectl -n %s logs deployment/%s`, and its pods' events", d.Namespace, d.Name)
}

func checkLifecycle(ctx context.Context, c *kube.Cluster) doctor.Check {
	l := &v1alpha1.ClusterLifecycle{}
	err := c.Get(ctx, client.ObjectKey{Name: settings.DefaultLifecycle}, l)
	ready := meta.FindStatusCondition(l.Status.Conditions, v1alpha1.Ready)
	switch {
	case apierrors.IsNotFound(err):
		return doctor.Skipped.Because("there is none, so the built-in defaults apply")
	case err != nil:
		return unreadable(err)
	case ready == nil || ready.ObservedGeneration != l.Generation:
		return doctor.Warning.Because("it has not been published as it is now").WithFix("run the controller")
	case ready.Status != metav1.ConditionTrue:
		return doctor.Fail.Because("%s: %s", ready.Reason, ready.Message).
			WithFix("see `kubectl describe clusterlifecycle %s`", l.Name)
	}
	return doctor.Pass.Because("every node has it")
}

func checkNamespaceLabel(ctx context.Context, c *kube.Cluster) doctor.Check {
	missing, class := workload.ReadPolicy(ctx, c)
	switch {
	case missing != "":
		return doctor.Skipped.Because("it opts no pod in, because %s", missing)
	case class == nil:
		return doctor.Skipped.Because("these credentials may not read its RuntimeClass; an administrator's may")
	}
	if why := podspec.Unassigned(&corev1.Pod{}, class); why != "" {
		return doctor.Pass.Because("it opts pods in. They start warm only where Rekindle's is the default handler, "+
			"and get no RuntimeClass because %s", why)
	}
	return doctor.Pass.Because("it opts pods in, with the RuntimeClass %s", class.Name)
}

func checkInstaller(ctx context.Context, c *kube.Cluster) doctor.Check {
	var list appsv1.DaemonSetList
	if err := c.List(ctx, &list, component("node")); err != nil {
		return unreadable(err)
	}
	if len(list.Items) == 0 {
		return doctor.Skipped.Because("the chart's DaemonSet is not installed, and nodes made from an image need none")
	}
	d := list.Items[0]
	if d.Status.NumberReady < d.Status.DesiredNumberScheduled {
		return doctor.Fail.Because("it is ready on %d of %d nodes", d.Status.NumberReady, d.Status.DesiredNumberScheduled).
			WithFix("see the logs of the pods of DaemonSet %s/%s that are not ready", d.Namespace, d.Name)
	}
	return doctor.Pass.Because("it is ready on %d nodes", d.Status.NumberReady)
}
