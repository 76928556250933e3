package settings

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func FuzzContainers(f *testing.F) {
	for _, tc := range append(accepted[:len(accepted):len(accepted)], refused...) {
		// Long seeds slow the fuzzer down, and the tables test them anyway.
		if len(tc.text) < 1024 {
			f.Add(tc.text)
		}
	}
	f.Fuzz(func(t *testing.T, text string) { checkInvariants(t, withContainers(text)) })
}

func FuzzAnnotation(f *testing.F) {
	for _, name := range []string{"snapshot", "containers", "checkpoint", "restore-from", "lifecycle", "revision", "snapshots"} {
		f.Add(name, "auto")
		f.Add(name, " v1.2/main\n")
	}
	f.Fuzz(func(t *testing.T, name, value string) {
		checkInvariants(t, map[string]string{annotationPrefix + name: value})
	})
}

// checkInvariants holds that every error is fit for an event, and that resolved settings survive
// being stored, and being written out by a controller and parsed again.
func checkInvariants(t *testing.T, annotations map[string]string) {
	pod, err := Parse(annotations)
	if err != nil {
		checkFitForAnEvent(t, err)
		return
	}
	for _, written := range pod.Containers {
		resolved, err := written.Resolve(testPorts)
		if err != nil {
			if checkFitForAnEvent(t, err); !strings.Contains(err.Error(), "no port named") && written.checkWhole() == nil {
				t.Fatalf("Parse should have found this: %v", err)
			}
			continue
		}
		want := toJSON(t, resolved)
		var stored Container
		if err := json.Unmarshal([]byte(want), &stored); err != nil || toJSON(t, stored) != want {
			t.Fatalf("%s was read back as %s, %v", want, toJSON(t, stored), err)
		}
		if len(want) > MaxAnnotationBytes {
			continue
		}
		if again := toJSON(t, mustResolve(t, mustParse(t, want))); again != want {
			t.Fatalf("%s resolved again to %s", want, again)
		}
	}
}

func checkFitForAnEvent(t *testing.T, err error) {
	t.Helper()
	const maxBytes = 3 << 10
	text := wantMistake(t, err, "").Error()
	if len(text) > maxBytes || !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl) {
		t.Fatalf("the error is not one short, plain line: %q", text)
	}
}
