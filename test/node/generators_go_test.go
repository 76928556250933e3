package node_test

import (
	"testing"

	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/observe"
)

const goGenerators = "/usr/local/bin/generators-go"

func TestGoClonesHaveTheirOwnGenerators(t *testing.T) {
	for _, c := range []struct {
		name, debug string
		image       testenv.Image
		arguments   []string
	}{
		{name: "current", image: testenv.ScratchImage},
		{name: "current in FIPS mode", image: testenv.ScratchImage, debug: "fips140=on"},
		{name: "current after Seed", image: testenv.ScratchImage, debug: "randseednop=0", arguments: []string{"-seed=42"}},
		{name: "current while a thread draws", image: testenv.ScratchImage, arguments: []string{"-busy"}},
		{name: "older", image: testenv.OlderGoImage},
		{name: "older after Seed", image: testenv.OlderGoImage, arguments: []string{"-seed=42"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			w := runtimeWorkload(t, c.image, append([]string{goGenerators}, c.arguments...)...)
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
	const relabel = `sed -E 's/go1\.[0-9]{2}/go1.99/g' ` + goGenerators + ` > /tmp/future && chmod +x /tmp/future && exec /tmp/future`
	w := runtimeWorkload(t, testenv.WorkloadsImage, "sh", "-c", relabel)
	w.start().expect(observe.Capture, "UnknownGenerator", "Go's runtime (go1.99", "in future", "SharedRandom")
	equal(t, "snapshots", len(w.snapshots()), 0)
}
