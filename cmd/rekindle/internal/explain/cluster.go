package explain

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/inventory"
	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/kube"
	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/workload"
	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/api/v1alpha1"
	"github.com/rekindle-dev/rekindle/plugin/podspec"
)

// Facts are what a workload depends on. A map is nil where the cluster would not tell, and then
// nothing is held against the workload for it.
type Facts struct {
	// Unknown says what could not be read.
	Unknown []string

	// Lifecycles are those that the cluster has.
	Lifecycles exchange.Lifecycles

	classes   map[string]bool
	nodes     map[string]exchange.NodeInfo
	snapshots map[client.ObjectKey]v1alpha1.PodSnapshot
	// declared are the lifecycles that are about to be applied.
	declared exchange.Lifecycles
	// boundAccounts are the service accounts that are about to get a role.
	boundAccounts []string

	// The rest is for looking ahead, and only if stored is not nil.
	cluster *kube.Cluster
	stored  []inventory.Snapshot
	// configMaps are about to be applied. services are read for each namespace that needs them.
	configMaps []*corev1.ConfigMap
	services   map[string][]corev1.Service
	// silent is set once a request has had no answer.
	silent bool
}

// Gather reads the facts for a namespace, or for all ("").
func Gather(ctx context.Context, c *kube.Cluster, namespace string) *Facts {
	f := &Facts{cluster: c, services: map[string][]corev1.Service{}}
	read := func(what string, list client.ObjectList, options ...client.ListOption) bool {
		return !f.silent && f.succeeded(what, c.ListIfInstalled(ctx, list, options...))
	}
	var lifecycles v1alpha1.ClusterLifecycleList
	if read("ClusterLifecycles", &lifecycles) {
		f.Lifecycles = exchange.Lifecycles{}
		for _, l := range lifecycles.Items {
			f.Lifecycles[l.Name] = l.Spec.JSON()
		}
	}
	var classes nodev1.RuntimeClassList
	if read("RuntimeClasses", &classes) {
		f.classes = map[string]bool{}
		for _, class := range classes.Items {
			f.classes[class.Name] = class.Handler == handler
		}
	}
	nodes := metav1.PartialObjectMetadataList{}
	nodes.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("NodeList"))
	if read("Nodes", &nodes) {
		f.nodes = map[string]exchange.NodeInfo{}
		for _, node := range nodes.Items {
			if info, runs := exchange.Info(node.Annotations); runs {
				f.nodes[node.Name] = info
			}
		}
	}
	var snapshots v1alpha1.PodSnapshotList
	if read("PodSnapshots", &snapshots, client.InNamespace(namespace)) {
		f.snapshots = map[client.ObjectKey]v1alpha1.PodSnapshot{}
		for _, s := range snapshots.Items {
			f.snapshots[client.ObjectKeyFromObject(&s)] = s
		}
	}
	if f.snapshots != nil {
		var err error
		f.stored, err = inventory.Read(ctx, c, namespace)
		f.succeeded("The nodes' snapshots", err)
	}
	return f
}

func (f *Facts) succeeded(what string, err error) bool {
	if _, f.silent = errors.AsType[*url.Error](err); f.silent {
		what = "The cluster's objects"
	}
	if err != nil {
		f.Unknown = append(f.Unknown, fmt.Sprintf("%s were not checked: %v", what, err))
	}
	return err == nil
}

// Answers reports whether the cluster could be reached.
func (f *Facts) Answers() bool { return f.cluster != nil && !f.silent }

// Assume counts an object of a manifest as applied.
func (f *Facts) Assume(object runtime.Object) {
	switch o := object.(type) {
	case *v1alpha1.ClusterLifecycle:
		if f.declared == nil {
			f.declared = exchange.Lifecycles{}
		}
		f.declared[o.Name] = o.Spec.JSON()
	case *rbacv1.RoleBinding:
		f.assumeBound(o.Subjects)
	case *rbacv1.ClusterRoleBinding:
		f.assumeBound(o.Subjects)
	case *corev1.ConfigMap:
		f.configMaps = append(f.configMaps, o)
	case *nodev1.RuntimeClass:
		if f.classes != nil {
			f.classes[o.Name] = o.Handler == handler
		}
	}
}

func (f *Facts) assumeBound(subjects []rbacv1.Subject) {
	for _, subject := range subjects {
		if subject.Kind == rbacv1.ServiceAccountKind {
			f.boundAccounts = append(f.boundAccounts, subject.Name)
		}
	}
}

// handler is the runtime handler's usual name.
const handler = "rekindle"

func (f *Facts) checkRuntime(e *Explanation, w workload.Workload) {
	class := ptr.Deref(w.Template.Spec.RuntimeClassName, "")
	ours, exists := f.classes[class]
	switch {
	case class == "":
		f.checkDefaultRuntime(e, w)
	case f.classes != nil && !exists:
		e.ruleOut(reason.WrongRuntime.Because("the cluster has no RuntimeClass %q; create it, with the handler %s", class, handler))
	case !ours && (exists || class != handler && class != podspec.AssignedClass):
		e.note("RuntimeClass %q is not known to have the handler %s; check that its handler runs rekindle-runtime", class, handler)
	}
}

func (f *Facts) checkDefaultRuntime(e *Explanation, w workload.Workload) {
	var others int
	for _, info := range f.nodes {
		if !info.DefaultRuntime {
			others++
		}
	}
	outcome := reason.WrongRuntime.Because("the pod names no RuntimeClass; set runtimeClassName: rekindle")
	if why := w.Unassigned(); why != "" {
		outcome.Message += ". The namespace's label does not, because " + why
	}
	if others == len(f.nodes) {
		if e.OptedIn { // or else it has been told
			e.ruleOut(outcome)
		}
		e.suggest(Change{
			Setting: "runtimeClassName", Needed: true, Means: "it runs only on nodes that have Rekindle",
			apply: func(p *patch) { p.Spec.RuntimeClassName = podspec.RuntimeClass },
		})
	} else if others > 0 {
		e.note("it names no RuntimeClass, and so starts cold on the %d nodes where Rekindle's is not the default handler", others)
	}
}

func (f *Facts) checkReleases(e *Explanation, written settings.Container) {
	container := written.Name
	written.Name = ""
	var old []string
	for _, name := range slices.Sorted(maps.Keys(f.nodes)) {
		if len(f.nodes[name].Lacks(exchange.Needs(exchange.FeatureLifecycles, written))) > 0 {
			old = append(old, name)
		}
	}
	if len(old) > 0 {
		e.note("container %q: its settings need a later Rekindle than that of %.300s, where it starts cold", container,
			strings.Join(old, ", "))
	}
}

func (f *Facts) checkSource(e *Explanation, w workload.Workload, request settings.Pod) {
	if request.RestoreFrom == nil {
		if request.Mode == settings.ModeManual {
			e.learn(reason.NotRequested.Because("its mode is manual, so it restores nothing; set %s, or %s: auto",
				settings.AnnotationRestoreFrom, settings.AnnotationSnapshot), &e.CanRestore)
		}
		return
	}
	name := request.RestoreFrom.Name
	s, exists := f.snapshots[client.ObjectKey{Namespace: w.Namespace, Name: name}]
	if f.snapshots == nil || meta.IsStatusConditionTrue(s.Status.Conditions, v1alpha1.Shared) {
		return
	}
	switch {
	case meta.IsStatusConditionTrue(s.Status.Conditions, v1alpha1.Ready):
		e.note("snapshot %q is on node %s, and only pods there restore it", name, s.Status.Node)
	case exists && request.Mode == settings.ModeManual:
		e.learn(reason.NoSnapshot.Because("PodSnapshot %q is not Ready; `kubectl describe podsnapshot %[1]s` says why", name),
			&e.CanRestore)
	default:
		e.note("no PodSnapshot %q is Ready; make one with `rekindle bake`, unless a node has that name from %s", name,
			settings.AnnotationCheckpoint)
	}
}
