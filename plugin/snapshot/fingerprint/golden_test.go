package fingerprint

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/rekindle-dev/rekindle/hooks"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
)

// everything returns a container that has each kind of part, with each field that counts set.
func everything(t *testing.T) *fixture {
	f := newFixture(t)
	spec, err := os.ReadFile("testdata/spec.json")
	f.check(err)
	f.Spec = &specs.Spec{}
	f.check(json.Unmarshal(spec, f.Spec))
	written, err := os.ReadFile("testdata/settings.yaml")
	f.check(err)
	choice := settings.Sources{Annotations: map[string]string{
		settings.AnnotationContainers:       string(written),
		settings.AnnotationRevision:         "7",
		"kubectl.kubernetes.io/restartedAt": "noon",
	}}.Choose("main", nil)
	f.check(choice.Mistake)
	f.Request = choice.Request
	f.Settings = choice.Settings
	f.Lifecycle = `{"memory":"Copy"}`
	f.PodSysctls = map[string]string{"net.core.somaxconn": "1"}
	f.Pod.Ordinal = "web-0"
	f.Pod.Inputs = Fingerprint{
		VolumeAt("/data"):      {Digest: digest([]byte("claim")), AutomaticOnly: true},
		InitContainer("fetch"): {Digest: digest([]byte("curl")), AutomaticOnly: true},
	}
	return f
}

// Each line of testdata/parts.txt is in snapshots on users' nodes. If one has to change, even by way of a
// newer runtime-spec, those snapshots no longer fit. A new part must be absent unless a container uses it.
func TestPartsAreStable(t *testing.T) {
	f := everything(t)
	computed, _ := f.compute()
	var lines []string
	for _, id := range slices.Sorted(maps.Keys(computed)) {
		lines = append(lines, fmt.Sprintf("%.16s %-5v %s", computed[id].Digest, computed[id].AutomaticOnly, string(id)))
	}
	golden, err := os.ReadFile("testdata/parts.txt")
	f.check(err)
	if got := strings.Join(lines, "\n") + "\n"; got != string(golden) {
		t.Errorf("the parts are not those of testdata/parts.txt:\n%s", got)
	}
}

// testdata/format1.json is what the last release with format 1 stored for the same container.
func TestFormat1StillFits(t *testing.T) {
	f := everything(t)
	stored, err := os.ReadFile("testdata/format1.json")
	f.check(err)
	var old Fingerprint
	f.check(json.Unmarshal(stored, &old))
	computed, _ := f.compute()
	if !maps.Equal(old, computed) {
		t.Errorf("%s", computed.Differences(old, Scope{Automatic: true}))
	}

	f.Spec.Process.Cwd = "/other"
	f.env("PATH=/other")
	changed, _ := f.compute()
	if got := changed.Differences(old, Scope{}).String(); got != "env PATH differs, working directory differs" {
		t.Errorf("after two changes: %s", got)
	}
}

// A registry's snapshot under another key's tag is not trusted, and so would be neither restored nor swept.
func TestKeyIsThatOfFormat1(t *testing.T) {
	f := everything(t)
	stored, err := os.ReadFile("testdata/format1.json")
	f.check(err)
	var old map[string]Part
	f.check(json.Unmarshal(stored, &old))
	var text []byte
	for _, phrase := range slices.Sorted(maps.Keys(old)) {
		text = fmt.Appendf(text, "%q %s\n", phrase, old[phrase].Digest)
	}
	computed, _ := f.compute()
	if got := computed.Key(Scope{Automatic: true}); got != digest(text) {
		t.Errorf("key = %s, want %s", got, digest(text))
	}

	const want = "11a71adc2fb5e049ea9c3ce33b2fdc40c3c7351d32f36d342ec37b23f729ecad"
	computed, _ = newFixture(t).compute()
	if got := computed.Key(automatic()); got != want {
		t.Errorf("key = %s, want %s", got, want)
	}
}

func TestIDsSurviveStorage(t *testing.T) {
	f := everything(t)
	f.env("content of A=1", "B:C=2", "env:D=3")
	computed, _ := f.compute()
	stored, err := json.Marshal(computed)
	f.check(err)
	var read Fingerprint
	f.check(json.Unmarshal(stored, &read))
	if !maps.Equal(read, computed) {
		t.Errorf("%s", computed.Differences(read, Scope{Automatic: true}))
	}
}

// A setting counts if a snapshot that was taken under one value would be wrong under another. Add such a
// setting to countedSettings, and list any other here.
func TestEverySettingIsDecided(t *testing.T) {
	var uncounted []string
	decided := append(fieldsOf(reflect.TypeFor[countedSettings]()), uncounted...)
	for _, field := range fieldsOf(reflect.TypeFor[settings.Container]()) {
		if !slices.Contains(decided, field) {
			t.Errorf("decide whether the setting %s counts", field)
		}
	}

	// These are hashed whole, so a field that they gain must be left out of the JSON at its default.
	for kind, want := range map[reflect.Type]string{
		reflect.TypeFor[settings.Lifecycle](): "PreCheckpoint PostCheckpoint PostRestore",
		reflect.TypeFor[hooks.Probe](): "File HTTPGet TCPSocket Exec Signal InitialDelaySeconds PeriodSeconds " +
			"TimeoutSeconds SuccessThreshold",
		reflect.TypeFor[hooks.Action](): "File HTTPPost Signal Exec PeriodSeconds TimeoutSeconds",
		reflect.TypeFor[hooks.File]():   "Path",
		reflect.TypeFor[hooks.HTTP]():   "Path Port",
		reflect.TypeFor[hooks.TCP]():    "Port",
		reflect.TypeFor[hooks.Exec]():   "Command",
		reflect.TypeFor[hooks.Signal](): "Name Process",
	} {
		if got := strings.Join(fieldsOf(kind), " "); got != want {
			t.Errorf("%s has the fields %s; decide whether the new one counts, and list it here", kind, got)
		}
	}
}

func fieldsOf(kind reflect.Type) []string {
	var names []string
	for field := range kind.Fields() {
		names = append(names, field.Name)
	}
	return names
}
