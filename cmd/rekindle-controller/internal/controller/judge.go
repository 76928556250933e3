package controller

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/api/v1alpha1"
	"github.com/rekindle-dev/rekindle/plugin/podspec"
)

// verdict is the state of a PodSnapshot that had not finished.
type verdict struct {
	reason.Outcome
	failed bool
	// snapshots are there once it is ready.
	snapshots []exchange.Snapshot
	// ask is the request that belongs on the pod meanwhile.
	ask *exchange.Request
}

func fail(outcome reason.Outcome) verdict { return verdict{Outcome: outcome, failed: true} }

func isSource(s *v1alpha1.PodSnapshot, pod *corev1.Pod) bool {
	return pod.UID == cmp.Or(s.Spec.Source.PodRef.UID, s.Status.PodUID, pod.UID)
}

// judge takes nil for a pod that is not there, and for the node of one that has none.
func judge(s *v1alpha1.PodSnapshot, pod *corev1.Pod, node *metav1.PartialObjectMetadata) verdict {
	ref := s.Spec.Source.PodRef
	if pod == nil {
		return fail(reason.PodNotFound.Because("namespace %s has no pod %q; create a PodSnapshot of one that runs",
			s.Namespace, ref.Name))
	}
	if !isSource(s, pod) {
		return fail(reason.PodNotFound.Because("pod %q is not the one with UID %s; create a PodSnapshot of the present one",
			ref.Name, cmp.Or(ref.UID, s.Status.PodUID)))
	}

	ask := requestFor(s, pod)
	report := exchange.Report(string(pod.UID), pod.Annotations)
	answer, captured := ask.Result(report)
	switch {
	case len(captured) > 0:
		where := "pods on node " + pod.Spec.NodeName
		if captured[0].Registry != "" {
			where += ", and on others once it is Shared,"
		}
		outcome := reason.Captured.Because("%s restore it with %s: %s", where, settings.AnnotationRestoreFrom, s.Name)
		return verdict{Outcome: outcome, snapshots: captured}
	case podspec.Ended(pod), pod.DeletionTimestamp != nil:
		return fail(reason.PodEnded.Because("pod %q has ended or is being deleted; create a PodSnapshot of one that runs", pod.Name))
	case answer.Final:
		return fail(answer.Outcome)
	case !settings.OptedIn(pod.Annotations):
		return fail(settings.NotOptedIn())
	}

	for _, name := range ask.Targets(report.Selected) {
		if c, ok := podspec.Find(pod, name); ok && c.Finished() && !report.Containers[name].Answers[ask.ID].Final {
			return fail(reason.PodEnded.Because(
				"in pod %q, container %q has exited and is not restarted; create a PodSnapshot of one that runs", pod.Name, name))
		}
	}

	overrides, err := checkRequest(ask, pod)
	if err != nil {
		return fail(settings.Outcome(err))
	}
	if node == nil {
		return verdict{Outcome: reason.Pending.Because("waiting for the pod to be scheduled")}
	}
	info, runs := exchange.Info(node.Annotations)
	if !runs {
		return verdict{Outcome: reason.NodeUnsupported.Because(
			"rekindled has not reported from node %s; install it there, with its kubeconfig set", node.Name)}
	}
	if lacks := info.Lacks(exchange.Needs(exchange.FeatureRequests, overrides...)); len(lacks) > 0 {
		return verdict{Outcome: unsupported([]string{describeNode(node.Name, info)}, lacks)}
	}
	return verdict{Outcome: answer.Outcome, ask: &ask}
}

func requestFor(s *v1alpha1.PodSnapshot, pod *corev1.Pod) exchange.Request {
	ask := exchange.Request{ID: string(s.UID), PodUID: string(pod.UID), Name: s.Name, Containers: s.Spec.Source.PodRef.Containers}
	if len(s.Spec.Containers) > 0 {
		ask.Settings, _ = json.Marshal(s.Spec.Containers) // plain data always encodes
	}
	return ask
}

// checkRequest finds what the pod's spec rules out. Only the node knows the settings that are overridden.
func checkRequest(ask exchange.Request, pod *corev1.Pod) ([]settings.Container, error) {
	overrides, err := ask.Overrides()
	if err != nil {
		return nil, err
	}
	present := podspec.Names(pod)
	named := slices.Clone(ask.Containers)
	for _, s := range overrides {
		named = append(named, s.Name)
	}
	for _, name := range named {
		if !slices.Contains(present, name) {
			return nil, reason.ContainerNotFound.Because("pod %q has no container %q; use one of: %s", pod.Name, name, abridge(present))
		}
	}
	for _, s := range overrides {
		container, _ := podspec.Find(pod, s.Name)
		if err := s.CheckPorts(container.NamedPorts()); err != nil {
			return nil, err
		}
	}
	return overrides, nil
}

func describeNode(name string, info exchange.NodeInfo) string {
	return fmt.Sprintf("%s (%.64s)", name, info.Version)
}

func unsupported(nodes, features []string) reason.Outcome {
	return reason.NodeUnsupported.Because("it needs %s, which Rekindle lacks on %s; upgrade it there",
		abridge(features), abridge(nodes))
}

func abridge(names []string) string {
	const shown = 20
	if len(names) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
	}
	return strings.Join(names, ", ")
}
