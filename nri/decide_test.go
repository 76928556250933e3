package nri

import (
	"fmt"
	"testing"

	"github.com/containerd/nri/pkg/api"
	corev1 "k8s.io/api/core/v1"

	"github.com/rekindle-dev/rekindle/nri/kube"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/config"
	"github.com/rekindle-dev/rekindle/plugin/container/record"
)

func declaredPod() *corev1.Pod {
	podName := corev1.EnvVar{Name: "POD", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.name"}}}
	return &corev1.Pod{Spec: corev1.PodSpec{
		ServiceAccountName: "web",
		InitContainers:     []corev1.Container{{Name: "migrate"}, {Name: "proxy", RestartPolicy: new(corev1.ContainerRestartPolicyAlways)}},
		Containers:         []corev1.Container{{Name: "main", Env: []corev1.EnvVar{podName}}, {Name: "helper"}},
	}}
}

func planFor(d *daemon, container string, annotations map[string]string, declared *corev1.Pod) record.Plan {
	sandbox := &api.PodSandbox{
		Namespace: "shop", Name: "web", Uid: "uid", Annotations: annotations, Ips: []string{"10.0.0.1"},
		Linux: &api.LinuxPodSandbox{Namespaces: []*api.LinuxNamespace{{Type: "network"}}},
	}
	ports := map[string]string{"io.kubernetes.container.ports": `[{"name":"http","containerPort":8080}]`}
	return d.newPlan(sandbox, &api.Container{Id: "id", Name: container, Annotations: ports}, declared)
}

func TestNewPlanDescribesThePod(t *testing.T) {
	pod := planFor(&daemon{cluster: kube.New(config.Config{})}, "main", map[string]string{settings.AnnotationSnapshot: "auto"}, declaredPod()).Pod
	if !pod.Declared || pod.HostNetwork || pod.ServiceAccount != "web" || fmt.Sprint(pod.IPs, pod.Derived) != "[10.0.0.1] [env POD]" {
		t.Errorf("pod = %+v", pod)
	}
}
