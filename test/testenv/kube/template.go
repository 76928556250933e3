package kube

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/observe"
)

// The annotation that holds settings, and settings that suit the puppet.
const (
	ContainersKey = "rekindle.dev/containers"
	WarmProbe     = "checkpointReadinessProbe: {httpGet: {path: /warm, port: http}}"
	hook          = "{httpPost: {path: /hook, port: http}}"
	HTTPLifecycle = "lifecycle: {preCheckpoint: " + hook + ", postCheckpoint: " + hook + ", postRestore: " + hook + "}"
)

// Puppet is a container that runs the puppet, and is ready once that listens on port.
func Puppet(name string, port int32) corev1.Container {
	return corev1.Container{
		Name: name, Image: testenv.WorkloadsImage, ImagePullPolicy: corev1.PullNever,
		Command: observe.Puppet(fmt.Sprint("port = ", port)),
		Ports:   []corev1.ContainerPort{{Name: "http", ContainerPort: port}},
		ReadinessProbe: &corev1.Probe{
			ProbeHandler:  corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Port: intstr.FromInt32(port)}},
			PeriodSeconds: 1,
		},
	}
}

// Template runs the puppet. Without settings it has only the one annotation that opts in.
func Template(settings ...string) *corev1.PodTemplateSpec {
	annotations := map[string]string{"rekindle.dev/snapshot": "auto"}
	if len(settings) > 0 {
		annotations[ContainersKey] = "- {name: main, " + strings.Join(settings, ", ") + "}"
	}
	return &corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Annotations: annotations, Labels: map[string]string{"app": "test"}},
		Spec: corev1.PodSpec{
			RuntimeClassName: new(testenv.RuntimeHandler),
			Containers:       []corev1.Container{Puppet("main", 8080)},
		},
	}
}

// SetUp adds Python for the first container's puppet to run before it listens.
func SetUp(template *corev1.PodTemplateSpec, source ...string) {
	template.Spec.Containers[0].Command = append(template.Spec.Containers[0].Command, source...)
}
