package workload

import (
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Kind is a kind of workload, as the API spells it.
type Kind string

// The kinds.
const (
	Deployment  Kind = "Deployment"
	StatefulSet Kind = "StatefulSet"
	DaemonSet   Kind = "DaemonSet"
	ReplicaSet  Kind = "ReplicaSet"
	CronJob     Kind = "CronJob"
	Job         Kind = "Job"
	Pod         Kind = "Pod"
)

type kindInfo struct {
	Kind
	short, group string
	object       client.Object
	list         client.ObjectList
}

// kinds holds empty objects, which are copied before use.
var kinds = []kindInfo{
	{Deployment, "deploy", "apps", &appsv1.Deployment{}, &appsv1.DeploymentList{}},
	{StatefulSet, "sts", "apps", &appsv1.StatefulSet{}, &appsv1.StatefulSetList{}},
	{DaemonSet, "ds", "apps", &appsv1.DaemonSet{}, &appsv1.DaemonSetList{}},
	{ReplicaSet, "rs", "apps", &appsv1.ReplicaSet{}, &appsv1.ReplicaSetList{}},
	{CronJob, "cj", "batch", &batchv1.CronJob{}, &batchv1.CronJobList{}},
	{Job, "job", "batch", &batchv1.Job{}, &batchv1.JobList{}},
	{Pod, "po", "", &corev1.Pod{}, &corev1.PodList{}},
}

// rank is the kind's place in kinds. Only an earlier kind can own a later one.
func (k Kind) rank() int {
	return slices.IndexFunc(kinds, func(info kindInfo) bool { return info.Kind == k })
}

// Prefix is how a workload of this kind begins on the command line.
func (k Kind) Prefix() string { return strings.ToLower(string(k)) + "/" }

// ParseKind takes the spellings that kubectl does. It returns "" for any other.
func ParseKind(text string) Kind {
	name, group, _ := strings.Cut(strings.ToLower(text), ".")
	for _, info := range kinds {
		full := strings.ToLower(string(info.Kind))
		named := name == full || name == full+"s" || name == info.short
		if named && (group == "" || strings.TrimPrefix(group, "v1.") == info.group) {
			return info.Kind
		}
	}
	return ""
}

// Ref names a workload. Its fields are part of the commands' JSON.
type Ref struct {
	Namespace string `json:"namespace"`
	Kind      Kind   `json:"kind"`
	Name      string `json:"name"`
}

func (r Ref) String() string { return r.Kind.Prefix() + r.Name }

// ParseRef reads KIND/NAME or NAMESPACE/KIND/NAME. A name alone has no kind until [Get] finds it.
func ParseRef(text, namespace string) (Ref, error) {
	parts := strings.Split(strings.TrimSpace(text), "/")
	ref := Ref{Namespace: namespace, Name: parts[len(parts)-1]}
	if len(parts) == 3 {
		ref.Namespace = parts[0]
		parts = parts[1:]
	}
	if len(parts) > 2 || len(validation.IsDNS1123Subdomain(ref.Name)) > 0 || len(validation.IsDNS1123Label(ref.Namespace)) > 0 {
		return ref, fmt.Errorf("%.100q is not a workload; write KIND/NAME, such as deployment/web, or NAMESPACE/KIND/NAME", text)
	}
	if len(parts) == 1 {
		return ref, nil
	}
	ref.Kind = ParseKind(parts[0])
	if ref.Kind == "" {
		return ref, fmt.Errorf("%.100q is not a kind of workload; "+
			"use deployment, statefulset, daemonset, replicaset, cronjob, job or pod", parts[0])
	}
	return ref, nil
}
