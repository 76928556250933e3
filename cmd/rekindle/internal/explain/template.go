package explain

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/workload"
	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/api/v1alpha1"
	"github.com/rekindle-dev/rekindle/plugin/podspec"
)

// handler is the runtime handler's usual name.
const handler = "rekindle"

// check foretells from a template what the node would say.
func (f *Facts) check(e *Explanation, w workload.Workload) {
	pod := podOf(w)
	if len(pod.Spec.Containers) == 0 {
		e.ruleOut(reason.ContainerNotFound.Because("its pod has no container; add one"))
		return
	}
	if !e.OptedIn {
		outcome := settings.NotOptedIn()
		if w.Kind != workload.Pod && settings.Misplaced(w.Object.GetAnnotations()) {
			outcome.Message = "Rekindle's annotations are on the workload itself; move them into its pod template"
		}
		e.ruleOut(outcome)
	}
	f.checkRuntime(e, pod)
	checkPod(e, pod)

	request, err := settings.Parse(pod.Annotations)
	if err != nil {
		e.ruleOut(settings.Outcome(err))
		return
	}
	sources := settings.Sources{Annotations: pod.Annotations, Lifecycles: exchange.Lifecycles{}, Containers: podspec.Names(pod)}
	maps.Copy(sources.Lifecycles, f.lifecycles)
	maps.Copy(sources.Lifecycles, f.declared)
	// A pod with no settings takes its snapshot's.
	known := len(request.Containers) > 0 || request.RestoreFrom == nil || request.Lifecycle != ""
	if f.lifecycles == nil && request.Lifecycle != "" && f.declared[request.Lifecycle] == nil {
		e.note("its settings were not checked, because ClusterLifecycle %q could not be read", request.Lifecycle)
		sources.Lifecycles[request.Lifecycle] = []byte("{}")
		known = false
	}
	for _, name := range request.Select(sources.Containers, nil) {
		container, _ := podspec.Find(pod, name)
		e.noteDevices(container)
		e.noteVolumes(container)
		choice := sources.Choose(name, container.NamedPorts())
		if choice.Mistake != nil {
			e.ruleOut(settings.Outcome(choice.Mistake))
		}
		if known && choice.Mistake == nil {
			e.judge(request, container, choice.Settings)
			f.checkReleases(e, choice.Written)
		} else {
			e.judgeSupport(container)
		}
	}
	f.checkSource(e, w, request)
}

// podOf returns a pod of the workload, with the labels by which the rules know its controller.
func podOf(w workload.Workload) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: *w.Template.ObjectMeta.DeepCopy(), Spec: w.Template.Spec}
	switch w.Kind {
	case workload.StatefulSet:
		metav1.SetMetaDataLabel(&pod.ObjectMeta, appsv1.StatefulSetPodNameLabel, w.Name+"-0")
	case workload.Job, workload.CronJob:
		metav1.SetMetaDataLabel(&pod.ObjectMeta, batchv1.JobNameLabel, "job")
	}
	return pod
}

func (f *Facts) checkRuntime(e *Explanation, pod *corev1.Pod) {
	name := *cmp.Or(pod.Spec.RuntimeClassName, new(""))
	switch ours, exists := f.classes[name]; {
	case name == "" && e.OptedIn && f.defaultNodes() > 0:
		if others := len(f.nodes) - f.defaultNodes(); others > 0 {
			e.note("it names no RuntimeClass, and so starts cold on the %d nodes where Rekindle's is not the default handler", others)
		}
	case name == "" && e.OptedIn:
		e.ruleOut(reason.WrongRuntime.Because("the pod names no RuntimeClass; set runtimeClassName: rekindle"))
	case name == "":
	case f.classes != nil && !exists:
		e.ruleOut(reason.WrongRuntime.Because("the cluster has no RuntimeClass %q; create it, with the handler %s", name, handler))
	case !ours && (exists || name != handler):
		e.note("RuntimeClass %q is not known to have the handler %s; check that its handler runs rekindle-runtime", name, handler)
	}
	if f.nodes != nil && len(f.nodes) == 0 {
		e.ruleOut(reason.NodeUnsupported.Because("rekindled has reported from no node; install it, with its kubeconfig set"))
	}
}

func (f *Facts) defaultNodes() (count int) {
	for _, info := range f.nodes {
		if info.DefaultRuntime {
			count++
		}
	}
	return count
}

func checkPod(e *Explanation, pod *corev1.Pod) {
	if pod.Spec.HostNetwork {
		e.note("with hostNetwork, a clone needs its source's ports to be free on the node")
	}
}

func (e *Explanation) noteDevices(c podspec.Container) {
	for _, resource := range slices.Sorted(maps.Keys(c.Resources.Limits)) {
		if !podspec.IsGPU(resource) && strings.Contains(string(resource), "/") {
			e.note("container %q: if %s is a device, holding it open prevents a capture", c.Name, resource)
		}
	}
	if len(c.Resources.Claims)+len(c.VolumeDevices) > 0 {
		e.note("container %q: holding a claimed device open prevents a capture", c.Name)
	}
}

func (e *Explanation) noteVolumes(c podspec.Container) {
	for _, v := range c.Facts(settings.Container{}).Volumes {
		if !v.ReadOnly && !v.Block && c.Volume(v.Name).EmptyDir == nil {
			e.note("container %q: the volume at %s is not captured. A pod starts cold once it has changed, "+
				"and a file that is open for writing there prevents a capture", c.Name, v.Path)
		}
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
		e.note("container %q: its settings need a later Rekindle than that of %.300s, where it starts cold", container, strings.Join(old, ", "))
	}
}

func (f *Facts) checkSource(e *Explanation, w workload.Workload, request settings.Pod) {
	if request.RestoreFrom == nil {
		if request.Mode == settings.ModeManual {
			e.learn(reason.NotRequested.Because("its mode is manual, so it restores nothing; set %s, or %s: auto", settings.AnnotationRestoreFrom, settings.AnnotationSnapshot), &e.CanRestore)
		}
		return
	}
	name := request.RestoreFrom.Name
	switch s, exists := f.snapshots[client.ObjectKey{Namespace: w.Namespace, Name: name}]; {
	case f.snapshots == nil, meta.IsStatusConditionTrue(s.Status.Conditions, v1alpha1.Shared):
	case meta.IsStatusConditionTrue(s.Status.Conditions, v1alpha1.Ready):
		e.note("snapshot %q is on node %s, and only pods there restore it", name, s.Status.Node)
	case exists && request.Mode == settings.ModeManual:
		e.learn(reason.NoSnapshot.Because("PodSnapshot %q is not Ready; `kubectl describe podsnapshot %[1]s` says why", name), &e.CanRestore)
	default:
		e.note("no PodSnapshot %q is Ready; make one with `rekindle bake`, unless a node has that name from %s", name, settings.AnnotationCheckpoint)
	}
}

func (e *Explanation) note(format string, args ...any) {
	e.Notes = append(e.Notes, fmt.Sprintf(format, args...))
}
