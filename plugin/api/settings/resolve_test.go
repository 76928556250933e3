package settings

import (
	"slices"
	"testing"
	"time"

	"github.com/rekindle-dev/rekindle/hooks"
)

const dynamoProbe = "checkpointReadinessProbe: {file: {path: /snapshot-control/ready-for-snapshot}}"

var testPorts = map[string]uint16{"http": 8080}

func mustParse(t *testing.T, text string) Container {
	t.Helper()
	pod, err := Parse(withContainers(text))
	if err != nil {
		t.Fatal(err)
	}
	return pod.Containers[0]
}

func mustResolve(t *testing.T, s Container) Container {
	t.Helper()
	resolved, err := s.Resolve(testPorts)
	if err != nil {
		t.Fatal(err)
	}
	return resolved
}

func TestDefaults(t *testing.T) {
	s := mustResolve(t, Container{Name: "x"})
	const want = `{"name":"x","onRestoreFailure":"ColdStart","memory":"Auto",` +
		`"checkpointTimeoutSeconds":600,"restoreTimeoutSeconds":100}`
	if got := toJSON(t, s); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if s.CheckpointTimeout() != 10*time.Minute || s.RestoreTimeout() != 100*time.Second {
		t.Errorf("got timeouts %v and %v", s.CheckpointTimeout(), s.RestoreTimeout())
	}
}

func TestSameMeaningSameBytes(t *testing.T) {
	for _, pair := range [][2]string{
		{
			"main", mainWith("memory: auto, onRestoreFailure: cold-start, perPodEnv: [], lifecycle: {}, maxAge: 0, " +
				"restoreTimeoutSeconds: 100"),
		},
		{probed("httpGet: {port: http}"), probed("httpGet: {port: 8080, path: /}, periodSeconds: 1")},
		{mainWith("maxAge: 1d"), mainWith("maxAge: 1440m")},
		{
			mainWith(dynamoProbe), mainWith(dynamoProbe +
				", lifecycle: {postCheckpoint: &f {file: {path: /snapshot-control/restore-complete}}, postRestore: *f}"),
		},
	} {
		if a, b := toJSON(t, mustResolve(t, mustParse(t, pair[0]))), toJSON(t, mustResolve(t, mustParse(t, pair[1]))); a != b {
			t.Errorf("%q differ:\n%s\n%s", pair, a, b)
		}
	}
}

func TestUnknownPortName(t *testing.T) {
	_, err := mustParse(t, probed("httpGet: {port: htp}")).Resolve(testPorts)
	_ = wantMistake(t, err,
		`container "main": checkpointReadinessProbe.httpGet.port: no port named "htp"; use a number or one of: http`)
	_, err = mustParse(t, mainWith("lifecycle: {postRestore: {httpPost: {port: http}}}")).Resolve(nil)
	_ = wantMistake(t, err, `container "main": lifecycle.postRestore.httpPost.port: no port named "http"; use a number, or name`)
}

func TestResolveChecksSettingsThatWereNotParsed(t *testing.T) {
	_, err := Container{Lifecycle: Lifecycle{PreCheckpoint: &hooks.Action{Signal: &hooks.Signal{Name: "HUP"}}}}.Resolve(nil)
	_ = wantMistake(t, err, "lifecycle.preCheckpoint: would leave the application paused")
}

func TestResolveCopiesDeeply(t *testing.T) {
	written := mustParse(t, mainWith("perPodEnv: [A], checkpointReadinessProbe: {httpGet: {port: http}}, "+
		"lifecycle: {postRestore: {exec: {command: [a]}}}"))
	before := toJSON(t, written)
	resolved := mustResolve(t, written)
	resolved.PerPodEnv[0], resolved.Probe.HTTPGet.Path, resolved.Lifecycle.PostRestore.Exec.Command[0] = "B", "/b", "b"
	if after := toJSON(t, written); after != before {
		t.Fatalf("the original changed from %s to %s", before, after)
	}
}

func TestFilesAndActions(t *testing.T) {
	const complete, failed = "/snapshot-control/restore-complete", "/snapshot-control/restore-failed"
	for _, tc := range []struct {
		name, settings, postCheckpoint string
		restore, files                 []string
	}{
		{"another probe file", "checkpointReadinessProbe: {file: {path: /snapshot-control/ready}}", "", nil, nil},
		{
			"shared path", "lifecycle: {postCheckpoint: {file: {path: /go}}, postRestore: {file: {path: /go}}}", "/go", []string{"/go"},
			[]string{"/go"},
		},
		{"dynamo", dynamoProbe, complete, []string{complete}, []string{complete, failed}},
		{
			"dynamo, same file", dynamoProbe + ", lifecycle: {postRestore: {file: {path: " + complete + "}}}", complete,
			[]string{complete}, []string{complete, failed},
		},
		{
			"dynamo, own actions", dynamoProbe + ", lifecycle: {postCheckpoint: {file: {path: /a}}, postRestore: {file: {path: /b}}}",
			"/a", []string{complete, "/b"}, []string{"/a", "/b", complete, failed},
		},
		{
			"dynamo, pause", dynamoProbe + ", lifecycle: {preCheckpoint: {signal: {name: HUP}}}", complete, []string{complete},
			[]string{complete, failed},
		},
	} {
		t.Run(tc.name, func(t *testing.T) {
			s := mustResolve(t, mustParse(t, mainWith(tc.settings)))
			var restore []string
			for _, action := range s.RestoreActions() {
				restore = append(restore, action.File.Path)
			}
			got := actionFile(s.Lifecycle.PostCheckpoint)
			if got != tc.postCheckpoint || !slices.Equal(restore, tc.restore) || !slices.Equal(s.ActionFiles(), tc.files) {
				t.Fatalf("got postCheckpoint %q, restore actions %q and files %q", got, restore, s.ActionFiles())
			}
		})
	}
}
