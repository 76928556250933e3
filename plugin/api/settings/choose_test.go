package settings

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"strings"
	"testing"

	"github.com/rekindle-dev/rekindle/hooks"
)

func TestChoose(t *testing.T) {
	type pod = map[string]string
	const (
		snapshot, containers = AnnotationSnapshot, AnnotationContainers
		from, lifecycle      = AnnotationRestoreFrom, AnnotationLifecycle
		kubectlDefault       = annotationDefaultContainer
		byPort               = "[{name: main, memory: Copy, checkpointReadinessProbe: {tcpSocket: {port: http}}}]"
	)
	saved := map[string][]Container{
		"warm":    {{Name: "helper", Memory: MemoryMap}},
		"renamed": {{Name: "old", Memory: MemoryMap}},
	}
	for _, tc := range []struct {
		name             string
		annotations      pod
		container        string
		podUnknown       bool
		defaultLifecycle string

		selected string
		mistake  string // its field, or "-" if it has none
		memory   Memory
	}{
		{name: "the first container", annotations: pod{snapshot: "auto"}, container: "helper", selected: "main"},
		{name: "kubectl's default", annotations: pod{snapshot: "auto", kubectlDefault: "helper"}, selected: "helper"},
		{name: "a default that is not there", annotations: pod{snapshot: "auto", kubectlDefault: "gone"}, selected: "main"},
		{name: "nobody to ask", annotations: pod{snapshot: "auto"}, podUnknown: true},
		{
			name: "a list with a sidecar", annotations: pod{containers: "[helper, {name: proxy, memory: Copy}]"},
			container: "proxy", selected: "helper proxy", memory: MemoryCopy,
		},
		{name: "not listed", annotations: pod{containers: "[{name: helper, memory: Copy}]"}, podUnknown: true, selected: "helper"},
		{name: "an init container", annotations: pod{snapshot: "auto"}, container: "migrate", selected: "main"},
		{name: "a port's name", annotations: pod{containers: byPort}, selected: "main", memory: MemoryCopy},

		{
			name: "the default lifecycle", annotations: pod{snapshot: "auto"}, defaultLifecycle: "{memory: Map}", selected: "main",
			memory: MemoryMap,
		},
		{name: "a lifecycle by name", annotations: pod{lifecycle: "copy"}, selected: "main", memory: MemoryCopy},
		{name: "only the selected inherit", annotations: pod{lifecycle: "copy"}, container: "helper", selected: "main"},
		{
			name: "own settings over it", annotations: pod{lifecycle: "copy", containers: "{name: main, memory: Auto}"},
			selected: "main",
		},

		{name: "the snapshot's settings", annotations: pod{from: "warm"}, container: "helper", selected: "helper", memory: MemoryMap},
		{name: "before the pod is known", annotations: pod{from: "renamed"}, podUnknown: true, selected: "old"},
		{name: "under another name", annotations: pod{from: "renamed/old"}, selected: "main", memory: MemoryMap},
		{name: "of no container here", annotations: pod{from: "renamed"}, selected: "main"},
		{name: "the pod's own win", annotations: pod{from: "warm", containers: "helper"}, container: "helper", selected: "helper"},
		{name: "a snapshot that is not here", annotations: pod{from: "gone"}, container: "helper", selected: "main"},
		{
			name: "a named lifecycle wins", annotations: pod{from: "renamed/old", lifecycle: "copy"}, selected: "main",
			memory: MemoryCopy,
		},
		{
			name: "the default one does not", annotations: pod{from: "renamed/old"}, defaultLifecycle: "{x: 1}", selected: "main",
			memory: MemoryMap,
		},

		{
			name: "a wrong mode", annotations: pod{snapshot: "x", containers: byPort}, selected: "main", mistake: snapshot,
			memory: MemoryCopy,
		},
		{name: "a misspelt key", annotations: pod{snapshot + "s": "auto"}, selected: "main", mistake: "-"},
		{name: "an unknown container", annotations: pod{containers: "helper, gone"}, selected: "helper", mistake: "name"},
		{name: "an unknown lifecycle", annotations: pod{lifecycle: "gone"}, selected: "main", mistake: lifecycle},
		{
			name: "a broken lifecycle", annotations: pod{snapshot: "auto"}, defaultLifecycle: "{x: 1}", selected: "main",
			mistake: lifecycle,
		},
		{
			name: "an unknown lifecycle beside saved settings", annotations: pod{from: "renamed/old", lifecycle: "gone"},
			selected: "main", mistake: lifecycle, memory: MemoryMap,
		},
		{
			name: "an unknown port", annotations: pod{containers: strings.Replace(byPort, "http", "grpc", 1)},
			selected: "main", mistake: probeField + ".tcpSocket.port",
		},
	} {
		t.Run(tc.name, func(t *testing.T) {
			sources := Sources{
				Annotations: tc.annotations,
				Lifecycles:  map[string]json.RawMessage{"copy": []byte(`{"memory":"Copy"}`)},
				Saved:       func(snapshot string) []Container { return saved[snapshot] },
			}
			if !tc.podUnknown {
				sources.Containers = []string{"main", "helper", "proxy"}
			}
			if tc.defaultLifecycle != "" {
				sources.Lifecycles[DefaultLifecycle] = []byte(tc.defaultLifecycle)
			}
			name := cmp.Or(tc.container, "main")
			choice := sources.Choose(name, map[string]uint16{"http": 8080})
			if got := strings.Join(choice.Selected, " "); got != tc.selected {
				t.Errorf("selected %q, want %q", got, tc.selected)
			}
			var field string
			if mistake, ok := errors.AsType[*Error](choice.Mistake); ok {
				field = cmp.Or(mistake.Field, "-")
			}
			if field != tc.mistake {
				t.Errorf("mistake %v, want one in %q", choice.Mistake, tc.mistake)
			}
			if want := cmp.Or(tc.memory, MemoryAuto); choice.Settings.Memory != want || choice.Settings.Name != name {
				t.Errorf("settings %+v, want this container's, with memory %s", choice.Settings, want)
			}
		})
	}
}

func TestEnv(t *testing.T) {
	dynamo := Container{Probe: &hooks.Probe{File: &hooks.File{Path: readyFile}}}
	own := map[string]string{"GODEBUG": "http2client=0"}
	want := map[string]string{
		"GODEBUG": "multipathtcp=0,http2client=0", "SNAPSHOT_CONTROL_DIR": ControlDir, "DYN_SNAPSHOT_CONTROL_DIR": ControlDir,
	}
	if got := dynamo.Env(own); !maps.Equal(got, want) {
		t.Errorf("Env = %v, want %v", got, want)
	}
	if got := dynamo.MissingEnv(own); !maps.Equal(got, want) {
		t.Errorf("MissingEnv = %v, want %v", got, want)
	}
	if got := dynamo.MissingEnv(want); len(got) > 0 {
		t.Errorf("MissingEnv of a complete environment = %v", got)
	}
	if got := (Container{}).Env(nil); !maps.Equal(got, map[string]string{"GODEBUG": "multipathtcp=0"}) {
		t.Errorf("Env without a preset = %v", got)
	}
}
