package upgrade_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/kube"
)

// listings compares what the commands say of a Deployment with a source and a clone, and of its snapshots.
func (r release) listings(t *testing.T, awaitUpgrade func()) {
	s := kube.NewSpace(t)
	s.Deploy(kube.Template())
	source := s.NewPods(1)[0]
	source.AwaitEvents("NoSnapshot", "WaitingForCheckpointReadiness", "Captured", "Pushed")
	s.Kubectl("scale", "deployment/web", "--replicas=2")
	s.NewPods(1, source)[0].Restored()
	rekindle(t, "checkpoint", source.Name, "-n", s.Name, "--name", "warm")
	s.Kubectl("create", "deployment", "plain", "--image=none", "--replicas=0")
	s.Kubectl("rollout", "status", "deployment/web")
	status := []string{"status", "-n", s.Name, "-o", "json"}
	explain := []string{"explain", "-n", s.Name, "-o", "json"}
	statusBefore := rekindle(t, status...)
	explainBefore := rekindle(t, explain...)
	automaticBefore := listSnapshots(t, s, "")
	namedBefore := listSnapshots(t, s, "warm")

	awaitUpgrade()
	s.Kubectl("rollout", "status", "deployment/web")
	after := rekindle(t, status...)
	expectKept(t, "status", statusBefore, after)
	expectFields(t, r.item(t, "Summary"), after)

	after = rekindle(t, explain...)
	expectKept(t, "explain", explainBefore, after, "message")
	expectFields(t, r.item(t, "Explanation"), after)

	after = listSnapshots(t, s, "warm")
	expectKept(t, "the named snapshot", namedBefore, after)
	expectFields(t, r.firstColumn(t, "reference.md", "Field | Holds"), after, "message") // a sound snapshot has none

	// No pod picks an automatic snapshot that has no evidence.
	retired := strings.Replace(automaticBefore, `"state":"Ready"`, `"state":"Retired"`, 1)
	expectKept(t, "the automatic snapshot", retired, listSnapshots(t, s, ""))
}

// listSnapshots returns the items of `rekindle snapshots -o json` that have this namespace and name.
func listSnapshots(t *testing.T, s *kube.Space, name string) string {
	var items []map[string]any
	assert.Must(t, json.Unmarshal([]byte(rekindle(t, "snapshots", "-o", "json")), &items))
	items = slices.DeleteFunc(items, func(item map[string]any) bool { return item["namespace"] != s.Name || item["name"] != name })
	encoded, err := json.Marshal(items)
	assert.Must(t, err)
	return string(encoded)
}

// suspend leaves a workload at zero for the checkout's release to resume.
func (r release) suspend(t *testing.T, awaitUpgrade func()) {
	s := kube.NewSpace(t)
	s.Deploy(kube.Template())
	s.NewPods(1)[0].Captured().Ready()
	run := func(command string) string { return rekindle(t, command, "deployment/web", "-n", s.Name, "-o", "json") }
	run("suspend")
	resumed := run("resume")
	suspended := run("suspend")
	status := run("status")

	awaitUpgrade()
	expectKept(t, "status", status, run("status"))
	expectKept(t, "resume", resumed, run("resume"))
	s.NewPods(1)[0].Captured().Ready()
	after := run("suspend")
	expectKept(t, "suspend", suspended, after)
	expectFields(t, r.item(t, "Standing"), after)
}

func (r release) bake(t *testing.T, awaitUpgrade func()) {
	s := kube.NewSpace(t)
	bake := []string{"bake", "-n", s.Name, "-f", deploymentFile(t, kube.Template()), "-o", "json"}
	before := rekindle(t, bake...)

	awaitUpgrade()
	after := rekindle(t, bake...)
	expectKept(t, "bake", before, after, "id", "bytes")
	expectFields(t, r.item(t, "Snapshot"), after)
}

func (r release) keys(t *testing.T, awaitUpgrade func()) {
	s := kube.NewSpace(t)
	keys := func(args ...string) string {
		return rekindle(t, slices.Concat([]string{"keys", "-n", s.Name, "-o", "json"}, args)...)
	}
	file := filepath.Join(t.TempDir(), "keys")
	created := keys("create", "--secret", "old")
	rotated := keys("rotate", "--secret", "old")
	keys("create", "--file", file)
	inFile := keys("rotate", "--file", file, "--after", "24h")

	awaitUpgrade()
	after := keys("list", "--secret", "old")
	expectKept(t, "the keys in a Secret", rotated, after)
	expectFields(t, r.item(t, "Key"), after)
	expectKept(t, "the keys in a file", inFile, keys("list", "--file", file))
	expectKept(t, "keys create", created, keys("create", "--secret", "new"), "id")
	expectKept(t, "keys rotate", rotated, keys("rotate", "--secret", "new"), "id", "from")
}

func doctor(t *testing.T, awaitUpgrade func()) {
	before := rekindle(t, "doctor", "-o", "json")

	awaitUpgrade()
	expectKept(t, "doctor", before, rekindle(t, "doctor", "-o", "json"), "message", "fix")
}

// deploymentFile writes the manifest of a Deployment, and returns its path.
func deploymentFile(t *testing.T, template *corev1.PodTemplateSpec) string {
	manifest, err := json.Marshal(appsv1.Deployment{
		TypeMeta:   metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"},
		ObjectMeta: metav1.ObjectMeta{Name: "web"},
		Spec:       appsv1.DeploymentSpec{Selector: &metav1.LabelSelector{MatchLabels: template.Labels}, Template: *template},
	})
	assert.Must(t, err)
	path := filepath.Join(t.TempDir(), "web.json")
	assert.Must(t, os.WriteFile(path, manifest, 0o600))
	return path
}
