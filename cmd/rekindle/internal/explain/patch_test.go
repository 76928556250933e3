package explain

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"sigs.k8s.io/yaml"

	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/workload"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
)

// chart has what public charts commonly give a server.
const chart = `apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  template:
    metadata: {annotations: {}}
    spec:
      serviceAccountName: web
      containers:
        - name: main
          ports: [{containerPort: 8080}]
          startupProbe: {tcpSocket: {port: 8080}}
          readinessProbe: {tcpSocket: {port: 8080}, initialDelaySeconds: 30}
          lifecycle: {postStart: {exec: {command: [seed]}}}
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: OTEL_RESOURCE_ATTRIBUTES, value: "pod=$(POD_NAME)"}
            - {name: DATABASE_URL, value: "postgres://web:secret@db"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: web}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: web}
subjects: [{kind: ServiceAccount, name: web}]
`

func explainManifest(t *testing.T, text string) (*Facts, workload.Workload, Explanation) {
	t.Helper()
	objects, err := ReadManifest(strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	facts := &Facts{}
	for _, object := range objects[1:] {
		facts.Assume(object)
	}
	w, _ := workload.Of(objects[0])
	return facts, w, facts.Explain(t.Context(), workload.WithPods{Workload: w})
}

// patched does what `kubectl patch` does.
func patched(t *testing.T, w workload.Workload, patch string) workload.Workload {
	t.Helper()
	before, _ := json.Marshal(w.Object)
	change, err := yaml.YAMLToJSON([]byte(patch))
	if err != nil {
		t.Fatal(err)
	}
	after, err := strategicpatch.StrategicMergePatch(before, change, w.Object)
	if err != nil {
		t.Fatal(err)
	}
	objects, err := ReadManifest(strings.NewReader(string(after)))
	if err != nil {
		t.Fatal(err)
	}
	w, _ = workload.Of(objects[0])
	return w
}

func settingsIn(t *testing.T, w workload.Workload) settings.Container {
	t.Helper()
	request, err := settings.Parse(w.Template.Annotations)
	if err != nil || len(request.Containers) != 1 {
		t.Fatalf("the annotations are %q: %v", w.Template.Annotations, err)
	}
	return request.Containers[0]
}

func TestOnePatchLiftsEveryObstacle(t *testing.T) {
	facts, w, e := explainManifest(t, chart)
	needed := patched(t, w, e.Patch)
	chosen := settingsIn(t, needed)
	if got := fmt.Sprint(chosen.PerPodEnv, chosen.Allow); got != "[OTEL_RESOURCE_ATTRIBUTES POD_IP POD_NAME] [PostStart]" {
		t.Errorf("the patch vouches for %s", got)
	}
	if left := facts.Obstacles(needed); len(left) > 0 || !e.PatchSuffices {
		t.Errorf("the patch leaves %v, and is said to suffice: %t", left, e.PatchSuffices)
	}

	full := patched(t, w, e.FullPatch)
	again := facts.Explain(t.Context(), workload.WithPods{Workload: full})
	if len(again.Obstacles)+len(again.Notes)+len(again.Changes) > 0 {
		t.Errorf("a second round finds %+v", again)
	}
	if probe := full.Template.Spec.Containers[0].StartupProbe; probe.TCPSocket == nil || probe.FailureThreshold != 30 {
		t.Errorf("the startup probe has become %+v", probe)
	}
}

func TestAnAllowanceIsExplainedForTheWorkload(t *testing.T) {
	_, _, e := explainManifest(t, chart)
	all := fmt.Sprint(e.Changes, e.Notes)
	for _, want := range []string{`postStart hook ("seed")`, "the API server", "the addresses in DATABASE_URL", "env NODE_NAME"} {
		if !strings.Contains(all, want) {
			t.Errorf("%q is missing from %s", want, all)
		}
	}
	if strings.Contains(all, "secret") {
		t.Errorf("a variable's value is in %s", all)
	}
}

func TestAPatchKeepsWhatThePodHasAndInherits(t *testing.T) {
	const own = `{rekindle.dev/containers: "{name: main, maxAge: 1d, ignoreVolumes: []}"}`
	const lifecycle = `---
{apiVersion: rekindle.dev/v1alpha1, kind: ClusterLifecycle, metadata: {name: default},
  spec: {allow: [SharedRandom], ignoreVolumes: [logs]}}`
	_, w, e := explainManifest(t, strings.Replace(chart, "annotations: {}", "annotations: "+own, 1)+lifecycle)
	chosen := settingsIn(t, patched(t, w, e.Patch))
	inherited := slices.Equal(chosen.Allow, []settings.Allowance{settings.PostStart, settings.SharedRandom})
	if !inherited || chosen.MaxAge == 0 || chosen.IgnoreVolumes == nil || len(chosen.IgnoreVolumes) > 0 {
		t.Errorf("the settings have become %+v", chosen)
	}
}

func TestANameStaysTextInAPatch(t *testing.T) {
	const name = `a'"]}#{$(x):\n<b>`
	quoted, _ := json.Marshal(name)
	_, w, e := explainManifest(t, strings.Replace(chart, "name: POD_IP", "name: "+string(quoted), 1))
	if chosen := settingsIn(t, patched(t, w, e.Patch)); !slices.Contains(chosen.PerPodEnv, name) || len(chosen.Allow) != 1 {
		t.Errorf("the settings have become %+v", chosen)
	}
}

func TestWhatAPatchCanLift(t *testing.T) {
	const startup, readiness = "startupProbe: {tcpSocket: {port: 8080}}", "readinessProbe: {tcpSocket: {port: 8080}, "
	unprobed := []string{startup, "", readiness, "livenessProbe: {"}
	for name, c := range map[string]struct {
		edits    []string
		suffices bool
	}{
		"no probe":            {unprobed, true},
		"no probe, no port":   {append(unprobed, "ports: [{containerPort: 8080}]", ""), false},
		"the name in its arg": {[]string{"- name: main", "- name: main\n          args: ['--id=$(POD_NAME)']"}, false},
		"a downward volume": {[]string{
			"serviceAccountName: web",
			"volumes: [{name: i, downwardAPI: {items: [{path: a, fieldRef: {fieldPath: metadata.annotations}}]}}]",
			"ports: [{containerPort: 8080}]", "volumeMounts: [{name: i, mountPath: /etc/podinfo}]",
		}, true},
		"hostPID":       {[]string{"serviceAccountName: web", "hostPID: true"}, false},
		"opted out":     {[]string{"annotations: {}", "annotations: {rekindle.dev/snapshot: never}"}, false},
		"a StatefulSet": {[]string{"kind: Deployment", "kind: StatefulSet"}, true},
	} {
		facts, w, e := explainManifest(t, strings.NewReplacer(c.edits...).Replace(chart))
		if e.PatchSuffices != c.suffices {
			t.Errorf("%s: %+v", name, e)
		}
		if _, isSet := w.Object.(*appsv1.StatefulSet); isSet && len(facts.Obstacles(patched(t, w, e.FullPatch))) > 0 {
			t.Errorf("%s: the full patch makes an obstacle:\n%s", name, e.FullPatch)
		}
	}
}
