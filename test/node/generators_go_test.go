package node_test

import (
	"testing"

	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/observe"
)

const goGenerators = "/usr/local/bin/generators-go"

func TestGoClonesHaveTheirOwnGenerators(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name, debug string
		image       testenv.Image
		command     []string
	}{
		{"current", "", testenv.ScratchImage, []string{goGenerators}},
		{"current in FIPS mode", "fips140=on", testenv.ScratchImage, []string{goGenerators}},
		{"current after Seed", "randseednop=0", testenv.ScratchImage, []string{goGenerators, "-seed=42"}},
		{"current while a thread draws", "", testenv.ScratchImage, []string{goGenerators, "-busy"}},
		{"older", "", testenv.GoBuildsImage, []string{"/usr/local/bin/older"}},
		{"older after Seed", "", testenv.GoBuildsImage, []string{"/usr/local/bin/older", "-seed=123456789"}},
		{"newer", "", testenv.GoBuildsImage, []string{"/usr/local/bin/newer"}},
		{"libraries that make IDs", "", testenv.GoBuildsImage, []string{"/usr/local/bin/libraries"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			w := runtimeWorkload(t, c.image, c.command...)
			expectOwnGenerators(w.env("GODEBUG", c.debug))
		})
	}
}

func TestGoCloneCanBeCapturedAgain(t *testing.T) {
	t.Parallel()
	expectOwnGeneratorsAfterTwoCaptures(runtimeWorkload(t, testenv.ScratchImage, goGenerators))
}

// expectOwnGeneratorsAfterTwoCaptures captures a clone, whose generators are as Rekindle left them and not as a runtime does.
func expectOwnGeneratorsAfterTwoCaptures(w *workload) {
	w.t.Helper()
	cold := w.source()
	w.pod.Annotations[checkpointKey] = "second"
	w.pod.Annotations["rekindle.dev/snapshot"] = "auto"
	clone := w.clone()
	clone.expect(observe.Capture, "Captured")
	delete(w.pod.Annotations, checkpointKey)
	w.pod.Annotations[restoreFromKey] = "second"
	compareDraws(w.t, 0, []draws{cold.draw(), clone.draw(), w.clone().draw(), w.clone().draw()})
}

func TestUnknownGoIsRefusedByName(t *testing.T) {
	t.Parallel()
	const relabel = `sed -E 's/go1\.[0-9]{2}/go1.99/g' ` + goGenerators + ` > /tmp/future &&
		chmod +x /tmp/future && exec /tmp/future`
	w := runtimeWorkload(t, testenv.WorkloadsImage, "sh", "-c", relabel)
	w.start().expect(observe.Capture, "UnknownGenerator", "Go's runtime (go1.99", "in future", "SharedRandom")
	assert.Equal(t, "snapshots", len(w.snapshots()), 0)
}

func TestGoLibrariesThatCannotBeRenewedAreRefusedByName(t *testing.T) {
	t.Parallel()
	w := runtimeWorkload(t, testenv.GoBuildsImage, "/usr/local/bin/libraries-stripped")
	w.start().expect(observe.Capture, "UnknownGenerator",
		"mongo-driver", "rs/xid", "google/uuid", "without -s", "ulid.Make", "SharedRandom")
	assert.Equal(t, "snapshots", len(w.snapshots()), 0)
}
