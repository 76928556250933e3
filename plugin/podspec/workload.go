package podspec

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/rekindle-dev/rekindle/plugin/api/settings"
)

// WorkloadAnnotation on the pod of a bake's Job names the workload that it stands in for.
const WorkloadAnnotation = "bake.rekindle.dev/workload"

// argoHashLabel is Argo Rollouts' counterpart to a Deployment's label.
const argoHashLabel = "rollouts-pod-template-hash"

// scheduledRun is how a CronJob ends its Jobs' names: with the minutes since 1970.
var scheduledRun = regexp.MustCompile(`-\d{8}$`)

// Workload names what the pod is a replica of, as in "deployment/web". It is "" for a pod that stands alone.
// A node may not read a pod's owners, so it goes by the names that their controllers give.
func Workload(pod *corev1.Pod) string {
	const longest = 63 + len("/") + 253
	if named, baked := pod.Annotations[WorkloadAnnotation]; baked {
		return fmt.Sprintf("%.*s", longest, named)
	}
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil || owner.Kind == "Node" {
		return ""
	}
	kind, name := strings.ToLower(owner.Kind), owner.Name
	if parent, ok := strings.CutSuffix(name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]); ok && kind == "replicaset" {
		kind, name = "deployment", parent
	} else if parent, ok := strings.CutSuffix(name, "-"+pod.Labels[argoHashLabel]); ok && kind == "replicaset" {
		kind, name = "rollout", parent
	} else if kind == "job" && scheduledRun.MatchString(name) {
		kind, name = "cronjob", scheduledRun.ReplaceAllString(name, "")
	}
	return fmt.Sprintf("%.*s", longest, kind+"/"+name)
}

// Outline is a digest of what a template says of the container's process. Unlike a fingerprint, it is known
// without a node, so `explain` can tell that a snapshot is of an earlier template. No restore goes by it.
func (c Container) Outline() string {
	sum := sha256.New()
	fmt.Fprintf(sum, "%q %q %q %q\n", c.Image, c.Command, c.Args, c.WorkingDir)
	fmt.Fprintf(sum, "%v %v\n", c.Resources.Limits.Memory().Value(), c.Resources.Limits.Cpu().MilliValue())
	for _, key := range []string{settings.AnnotationRevision, settings.AnnotationContainers, settings.AnnotationLifecycle} {
		fmt.Fprintf(sum, "%q\n", c.pod.Annotations[key])
	}
	for _, env := range c.Env {
		fmt.Fprintf(sum, "%q %q\n", env.Name, env.Value)
	}
	for _, mount := range c.VolumeMounts {
		if !strings.HasPrefix(mount.MountPath, "/var/run/secrets/") { // which admission adds
			fmt.Fprintf(sum, "%q %q\n", mount.MountPath, mount.SubPath)
		}
	}
	own, _ := json.Marshal(ptr.Deref(c.SecurityContext, corev1.SecurityContext{})) // a spec always encodes
	shared, _ := json.Marshal(ptr.Deref(c.pod.Spec.SecurityContext, corev1.PodSecurityContext{}))
	fmt.Fprintf(sum, "%q %s %s %q\n", c.Sources(nil), own, shared, cmp.Or(c.pod.Spec.ServiceAccountName, "default"))
	return fmt.Sprintf("%x", sum.Sum(nil)[:8])
}
