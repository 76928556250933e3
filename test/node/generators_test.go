package node_test

import (
	"encoding/json"
	"errors"
	"maps"
	"os"
	"slices"
	"testing"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/assert"
)

// draws are the next values of a server's generators, by name. The server answers GET /draws with them as JSON.
// It uses its generators before it listens on port 8080, and GET /warm, the probe, draws nothing.
type draws struct {
	// Unseeded generators were left to seed themselves, and differ from start to start.
	Unseeded map[string]string `json:"unseeded"`
	// Seeded ones were given a constant by the program. This is also the place for data that must stay as it is.
	Seeded map[string]string `json:"seeded"`
}

// runtimeWorkload runs a command in an image, and is captured once GET /warm succeeds.
func runtimeWorkload(t *testing.T, image testenv.Image, command ...string) *workload {
	t.Helper()
	err := testenv.NeedImage(t.Context(), image)
	if errors.Is(err, testenv.ErrNoConda) && os.Getenv("CI") != "true" {
		t.Skip(err)
	}
	assert.Must(t, err)
	w := newWorkload(t, warmProbe)
	w.container.Image = &runtimeapi.ImageSpec{Image: string(image)}
	w.container.Command = command
	return w
}

func (r *replica) draw() draws {
	r.t.Helper()
	body, err := httpGet("/draws")(r.t.Context(), r.server)
	if err != nil {
		log, _ := r.Log()
		r.t.Fatalf("GET /draws: %v\n%s\nthe container's log: %s", err, body, log)
	}
	var got draws
	assert.Must(r.t, json.Unmarshal([]byte(body), &got))
	return got
}

// expectOwnGenerators starts w cold and twice from its snapshot. Each unseeded draw must differ among
// all three, and each seeded one must be that of the cold start.
func expectOwnGenerators(w *workload) {
	w.t.Helper()
	replicas := []*replica{w.source(), w.clone(), w.clone()}
	// A generator may have its next value ready, so the second draw is not implied by the first.
	for round := range 2 {
		var all []draws
		for _, r := range replicas {
			all = append(all, r.draw())
		}
		compareDraws(w.t, round, all)
	}
}

func compareDraws(t *testing.T, round int, all []draws) {
	t.Helper()
	cold := all[0]
	if len(cold.Unseeded) == 0 {
		t.Fatal("the server names no unseeded generator")
	}
	for _, name := range slices.Sorted(maps.Keys(cold.Unseeded)) {
		var values []string
		for _, d := range all {
			values = append(values, d.Unseeded[name])
		}
		distinct := slices.Compact(slices.Sorted(slices.Values(values)))
		if len(distinct) < len(all) || slices.Contains(values, "") {
			t.Errorf("draw %d of %s repeats: the cold start and its clones gave %q", round, name, values)
		}
	}
	for _, clone := range all[1:] {
		for name, want := range cold.Seeded {
			if got := clone.Seeded[name]; got != want {
				t.Errorf("draw %d of %s = %q in a clone, and %q in the cold start", round, name, got, want)
			}
		}
	}
}
