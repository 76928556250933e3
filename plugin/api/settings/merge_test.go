package settings

import (
	"reflect"
	"strings"
	"testing"
)

const fullLifecycle = `{checkpointReadinessProbe: {file: {path: /warm}}, onRestoreFailure: Fail, memory: Copy, ` +
	`gpu: Checkpoint, ` +
	`perPodEnv: [A], maxAge: 1h,
lifecycle: {preCheckpoint: {file: {path: /a}}, postCheckpoint: {file: {path: /b}}, postRestore: {file: {path: /c}}},
allow: [PostStart], ignoreVolumes: [logs], checkpointTimeoutSeconds: 5, restoreTimeoutSeconds: 6}`

func TestOverGoesFieldByField(t *testing.T) {
	base, err := ParseLifecycle(fullLifecycle)
	if err != nil {
		t.Fatal(err)
	}
	for field, value := range reflect.ValueOf(Container{Name: "main"}.Over(base)).Fields() {
		if value.IsZero() {
			t.Errorf("%s is not inherited", field.Name)
		}
	}

	own := mustParse(t, "{name: main, memory: Map, perPodEnv: [], lifecycle: {preCheckpoint: {signal: {name: USR1}}}}")
	got := mustResolve(t, own.Over(base))
	pre := got.Lifecycle.PreCheckpoint
	if got.Memory != MemoryMap || len(got.PerPodEnv) > 0 || pre.File != nil || pre.Signal == nil ||
		actionFile(got.Lifecycle.PostRestore) != "/c" {
		t.Errorf("merged = %s", toJSON(t, got))
	}
}

func TestClosedGPUOverridesAndIsTheDefault(t *testing.T) {
	base, err := ParseLifecycle("{gpu: Checkpoint}")
	if err != nil {
		t.Fatal(err)
	}
	got := mustResolve(t, mustParse(t, "{name: main, GPU: closed}").Over(base))
	if toJSON(t, got) != toJSON(t, Defaults("main")) {
		t.Errorf("merged = %s", toJSON(t, got))
	}
}

func TestParseLifecycleSkipsNothing(t *testing.T) {
	for spec, want := range map[string]string{
		`{"lifecycle":{"preRestore":{}}}`: "preRestore",
		`{"gpu":"Open"}`:                  "Checkpoint",
		`{"memory":"Lazy"}`:               "Lazy",
		`{"lifecycle":{"preCheckpoint":{"file":{"path":"/a"}}}}`: "paused",
		`"too large"`: "must be a mapping",
	} {
		if _, err := ParseLifecycle(spec); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want an error about %s", spec, err, want)
		}
	}
}
