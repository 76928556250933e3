package explain

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/workload"
)

const pod = `apiVersion: v1
kind: Pod
metadata:
  name: web
  annotations: {rekindle.dev/snapshot: auto}
spec:
  runtimeClassName: rekindle
  containers:
    - {name: main, readinessProbe: {tcpSocket: {port: 80}}}
`

func TestWhatATemplateShows(t *testing.T) {
	const auto, main, probe = "rekindle.dev/snapshot: auto", "name: main", ", readinessProbe: {tcpSocket: {port: 80}}"
	const podName = ", env: [{name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]"
	const postStart = ", lifecycle: {postStart: {exec: {command: [setup]}}}"
	const device = ", volumeDevices: [{name: disk, devicePath: /dev/disk}]"
	const vouched = `rekindle.dev/containers: "{name: main, allow: [PostStart, Connections], ignoreVolumes: [disk]}"`
	for _, c := range []struct {
		edits []string
		want  string
	}{
		{nil, "true true"},
		{[]string{auto, ""}, "false false NotOptedIn"},
		{[]string{"auto", "manual"}, "true false NotRequested"},
		{[]string{"auto", "always"}, "false false InvalidSettings"},
		{[]string{auto, "rekindle.dev/containers: mian"}, "false false InvalidSettings"},
		{
			[]string{auto, `rekindle.dev/containers: "{name: main, checkpointReadinessProbe: {tcpSocket: {port: http}}}"`},
			"false false InvalidCheckpointReadinessProbe",
		},
		{
			[]string{"runtimeClassName: rekindle", "hostPID: true\n  hostUsers: false"},
			"false false WrongRuntime Unsupported Unsupported",
		},
		{[]string{probe, ""}, "false false NoReadinessProbe"},
		{[]string{probe, "", auto, "rekindle.dev/restore-from: warm, rekindle.dev/containers: main"}, "false true NoReadinessProbe"},
		{[]string{main, main + podName}, "false false PerPodValue"},
		{[]string{main, main + podName, auto, `rekindle.dev/containers: "{name: main, perPodEnv: [POD]}"`}, "true true"},
		{[]string{main, main + ", resources: {limits: {nvidia.com/gpu: 1}}"}, "true true"},
		{
			[]string{main, main + ", volumeMounts: [{name: a, mountPath: /snapshot-control/, readOnly: true}]"},
			"false false Unsupported",
		},
		{[]string{main, main + ", volumeMounts: [{name: a, mountPath: /.rekindle}]"}, "false false NotPrepared"},
		{[]string{main, main + postStart + device + ", stdin: true"}, "false false PostStartHook VolumeNotCompared InService"},
		{[]string{main, main + postStart + device + ", stdin: true", auto, vouched}, "true true"},
		{[]string{"name: web", "name: web\n  labels: {job-name: work}"}, "false false JobDoesNotWait"},
		{[]string{"runtimeClassName: rekindle", "runtimeClassName: rekindle\n  hostNetwork: true"}, "false false OpenedConnections"},
		{[]string{auto, "rekindle.dev/lifecycle: unreadable"}, "true true"},
	} {
		objects, err := ReadManifest(strings.NewReader(strings.NewReplacer(c.edits...).Replace(pod)))
		if err != nil {
			t.Fatal(err)
		}
		w, _ := workload.Of(objects[0])
		e := new(Facts).Explain(t.Context(), workload.WithPods{Workload: w})
		got := fmt.Sprint(e.CanCapture, e.CanRestore)
		for _, obstacle := range e.Obstacles {
			got += " " + string(obstacle.Reason)
		}
		if got != c.want {
			t.Errorf("%q: %s, want %s\n%+v", c.edits, got, c.want, e)
		}
	}
}

func TestManifestsAsPeopleSaveThem(t *testing.T) {
	const asJSON = `{"apiVersion":"v1","kind":"Pod","metadata":{"name":"web"}}`
	for _, text := range []string{
		"\ufeff" + strings.ReplaceAll(pod, "\n", "\r\n"), "\ufeff" + asJSON,
		"\xff\xfe" + strings.Join(strings.Split(pod, ""), "\x00") + "\x00",
		"---\n# Source: empty.yaml\n---\napiVersion: other.example/v1\nkind: Other\nitems: 3\n---\n" + pod + "---\n",
		`{"apiVersion":"v1","kind":"List","items":[` + asJSON + `]}`,
	} {
		objects, err := ReadManifest(strings.NewReader(text))
		if err != nil || len(objects) != 1 {
			t.Fatalf("%q gives %d objects, %v", text, len(objects), err)
		}
		if w, _ := workload.Of(objects[0]); w.String() != "pod/web" {
			t.Errorf("%q gives %s", text, w)
		}
	}
	nested := strings.Repeat(`{"apiVersion":"v1","kind":"List","items":[`, 20) + strings.Repeat("]}", 20)
	misspelt := strings.Replace(pod, "readinessProbe", "readynessProbe", 1)
	for text, want := range map[string]string{
		"name: web":              "no kind",
		pod + "---\n" + misspelt: `document 2: strict decoding error: unknown field "spec.containers[0].readynessProbe"`,
		nested:                   "nested over",
	} {
		if _, err := ReadManifest(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q gives %v, want %q", text, err, want)
		}
	}
}
