package podspec

import (
	"cmp"
	"crypto/sha256"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
)

// TemplateHash returns the label by which a pod's controller knows its template, or "".
func TemplateHash(labels map[string]string) string {
	return cmp.Or(labels[appsv1.DefaultDeploymentUniqueLabelKey], labels[appsv1.ControllerRevisionHashLabelKey],
		labels[argoHashLabel])
}

// Hints returns what pods that are likely to share a fingerprint have in common, before any has an
// image. The first is the one to record. pod may be nil.
func Hints(labels map[string]string, pod *corev1.Pod) (hints []string) {
	if hash := TemplateHash(labels); hash != "" {
		hints = append(hints, hash)
	}
	if pod == nil {
		return hints
	}
	// A bake, a Job and a bare pod have no such label.
	request, _ := settings.Parse(pod.Annotations) // a pod with a mistake restores nothing
	hints = append(hints, specHint(pod, request))
	if request.RestartedAt != "" { // a baked snapshot may outlast that
		request.RestartedAt = ""
		hints = append(hints, specHint(pod, request))
	}
	return hints
}

func specHint(pod *corev1.Pod, request settings.Pod) string {
	sum := sha256.New()
	fmt.Fprintf(sum, "%q %q\n", request.Revision, request.RestartedAt)
	for _, c := range LongRunning(pod) {
		fmt.Fprintf(sum, "%q %q %q %q\n", c.Name, c.Image, c.Command, c.Args)
		for _, env := range c.Env {
			fmt.Fprintf(sum, "%q %q\n", env.Name, env.Value)
		}
	}
	return fmt.Sprintf("spec-%x", sum.Sum(nil)[:16])
}

// Want describes the snapshots that a pod's annotations lead to. pod may be nil.
func Want(namespace string, labels map[string]string, request settings.Pod, pod *corev1.Pod) exchange.Want {
	want := exchange.Want{Namespace: namespace, Containers: request.Select(Names(pod), nil)}
	source := request.RestoreFrom
	if source == nil {
		want.Hints = Hints(labels, pod)
		return want
	}
	want.Name = source.Name
	if source.Container != "" {
		want.Containers = []string{source.Container}
	} else if len(request.Containers) == 0 {
		want.Containers = Names(pod) // the snapshot will select among them
	}
	return want
}
