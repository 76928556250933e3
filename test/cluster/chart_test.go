package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"reflect"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/kube"
)

// rendered holds what the checks below need of any kind.
type rendered struct {
	Metadata struct{ Name string }
	Kind     string
	Rules    []rbacv1.PolicyRule
	Spec     struct {
		Replicas *int
		Template corev1.PodTemplateSpec
	}
}

func decodeAll(t *testing.T, text string) (objects []rendered) {
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(text)); ; {
		var object rendered
		err := decoder.Decode(&object)
		if errors.Is(err, io.EOF) {
			return objects
		}
		assert.Must(t, err)
		objects = append(objects, object)
	}
}

func TestChartTemplates(t *testing.T) {
	t.Parallel()
	render := func(flags ...string) []rendered {
		args := append([]string{"template", "rekindle", "../../install/chart"}, flags...)
		output, err := exec.CommandContext(t.Context(), "helm", args...).Output()
		assert.Must(t, err)
		return decodeAll(t, string(output))
	}
	rulesOf := func(objects []rendered) map[string][]rbacv1.PolicyRule {
		rules := map[string][]rbacv1.PolicyRule{}
		for _, o := range objects {
			if o.Kind == "ClusterRole" {
				rules[strings.Replace(o.Metadata.Name, ":", "-", 1)] = o.Rules
			}
		}
		return rules
	}
	plain, err := os.ReadFile("../../install/cluster/rbac.yaml")
	assert.Must(t, err)
	got := rulesOf(render())
	want := rulesOf(decodeAll(t, string(plain)))
	delete(got, "rekindle-remove-from-nodes") // the hook of helm uninstall
	if !reflect.DeepEqual(got, want) {
		t.Errorf("the chart's rules are %v, and the manifests' %v", got, want)
	}

	var containers int
	for _, o := range render() {
		for _, c := range slices.Concat(o.Spec.Template.Spec.InitContainers, o.Spec.Template.Spec.Containers) {
			containers++
			if c.LivenessProbe == nil || c.ReadinessProbe == nil || len(c.Resources.Requests) != 2 || len(c.Resources.Limits) != 2 {
				t.Errorf("container %s lacks a probe, a request or a limit", c.Name)
			}
			s := c.SecurityContext
			if o.Kind == "DaemonSet" {
				continue
			}
			if !*s.RunAsNonRoot || !*s.ReadOnlyRootFilesystem || !slices.Contains(s.Capabilities.Drop, "ALL") {
				t.Errorf("container %s has %+v", c.Name, s)
			}
		}
	}
	assert.Equal(t, "containers", containers, 3)

	for value, want := range map[string]*int{"0": new(0), "2": new(2), "null": nil} {
		objects := render("--set=controller.replicas=" + value)
		controller := slices.IndexFunc(objects, func(o rendered) bool { return o.Kind == "Deployment" })
		if got := objects[controller].Spec.Replicas; !reflect.DeepEqual(got, want) {
			t.Errorf("controller.replicas=%s gives %v", value, got)
		}
	}
}

func doctorSays(t *testing.T, check, status string) {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), "rekindle", "doctor").CombinedOutput()
	if err != nil || !strings.Contains(strings.Join(strings.Fields(string(output)), " "), " "+check+" "+status+" ") {
		t.Errorf("want %s to be %s (%v):\n%s", check, status, err, output)
	}
}

// The VM lane has the chart on a bare node, under systemd.
func TestChartAdoptsWhatIsThere(t *testing.T) {
	ctx := context.Background()
	t.Cleanup(func() { assert.Must(t, testenv.ApplyManifests(ctx)) })
	assert.Must(t, testenv.Controller.Stop(ctx))
	s := kube.NewSpace(t)
	system := kube.NewSpace(t)
	source := s.Run(kube.Template()).Captured()
	containerd, _ := testenv.Containerd.PID(ctx)
	chart, err := testenv.Chart(ctx, testenv.Version)
	assert.Must(t, err)

	notes := system.InstallChart(chart, "node.removeOnUninstall=false", "controller.replicas=0")
	contains(t, "the notes", notes, "The RuntimeClass rekindle was there already")
	s.Kubectl("patch", "crd", "podsnapshots.rekindle.dev", "--type=json",
		`-p=[{"op": "remove", "path": "/spec/versions/0/additionalPrinterColumns"}]`)
	system.InstallChart(chart, "node.removeOnUninstall=false", "controller.replicas=0")
	contains(t, "the CRD", s.Kubectl("get", "crd", "podsnapshots.rekindle.dev", "-o=yaml"), "additionalPrinterColumns:\n")
	system.ChartPods("node", 1)
	system.Kubectl("get", "service", "rekindle-controller")
	doctorSays(t, "controller", "Suspended")
	now, _ := testenv.Containerd.PID(ctx)
	assert.Equal(t, "containerd", now, containerd)
	assert.Equal(t, "token", s.Run(kube.Template()).Restored().Token(), source.Token())

	// The controller comes before one of its CRDs.
	s.Kubectl("delete", "crd", "clusterlifecycles.rekindle.dev")
	system.Kubectl("scale", "deployment/rekindle-controller", "--replicas=1")
	system.Eventually("the controller to wait", func() error {
		log, err := exec.CommandContext(ctx, "kubectl", "-n", system.Name, "logs", "deployment/rekindle-controller").Output()
		if !strings.Contains(string(log), "waiting for the API server, the CRDs") {
			return fmt.Errorf("its log is %q (%w)", log, err)
		}
		return nil
	})
	var deployment appsv1.Deployment
	assert.Must(t, yaml.Unmarshal([]byte(system.Kubectl("get", "deployment/rekindle-controller", "-o=json")), &deployment))
	assert.Equal(t, "ready replicas", deployment.Status.ReadyReplicas, 0)
	s.Kubectl("apply", "-f", "../../install/crds")
	system.ChartPods("controller", 1)
	begin(t, s, "checkpoint", source.Name, "--name=warm").succeeds()

	system.Helm("uninstall", "rekindle", "--wait")
	s.ExpectSnapshot("warm", "Ready", "Captured")
	doctorSays(t, "nri", "Pass")
}

func TestClusterSwitch(t *testing.T) {
	s := kube.NewSpace(t)
	tmpl := kube.Template(kube.WarmProbe, kube.HTTPLifecycle)
	source := s.Run(tmpl).Captured()
	setSwitch := func(annotation string, off bool) {
		assert.Must(t, exec.Command("kubectl", "annotate", "--overwrite", "runtimeclass", "rekindle", annotation).Run())
		s.Eventually("the node to hear of it", func() error {
			if _, err := os.Stat("/var/lib/rekindle/disabled"); (err == nil) != off {
				return errors.New("it has not")
			}
			return nil
		})
	}
	t.Cleanup(func() { setSwitch("rekindle.dev/disabled-", false) })
	setSwitch("rekindle.dev/disabled=true", true)
	cold := s.Run(tmpl).Expect(kube.Restored, "False", "Disabled", "in this cluster").Expect(kube.Settled, "True", "NoFreezeAhead")
	cold.Expect(kube.Checkpointed, "False", "Disabled")
	s.Kubectl("annotate", "pod", source.Name, "rekindle.dev/checkpoint=again")
	source.Expect(kube.Checkpointed, "False", "Disabled")
	doctorSays(t, "runtime-class", "Suspended")

	setSwitch("rekindle.dev/disabled=false", false)
	assert.Equal(t, "token", s.Run(tmpl).Restored().Token(), source.Token())
}
