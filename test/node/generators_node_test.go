package node_test

import (
	"testing"

	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/observe"
)

const nodeGenerators = "/app/generators.js"

func TestNodeClonesHaveTheirOwnGenerators(t *testing.T) {
	for version, image := range map[string]testenv.Image{"Debian's": testenv.NodeImage, "recent": testenv.RecentNodeImage} {
		for name, command := range map[string][]string{
			"used":          {"node", nodeGenerators},
			"unused":        {"node", nodeGenerators, "unused"},
			"with its seed": {"node", "--random-seed=42", nodeGenerators},
		} {
			t.Run(version+" "+name, func(t *testing.T) {
				t.Parallel()
				expectOwnGenerators(runtimeWorkload(t, image, command...))
			})
		}
	}
}

func TestNodeCloneCanBeCapturedAgain(t *testing.T) {
	t.Parallel()
	expectOwnGeneratorsAfterTwoCaptures(runtimeWorkload(t, testenv.RecentNodeImage, "node", nodeGenerators))
}

func TestNodeThatSetsItsSeedTooLateIsRefusedByName(t *testing.T) {
	t.Parallel()
	w := runtimeWorkload(t, testenv.NodeImage, "node", "-e", `
		Math.random();
		v8.setFlagsFromString('--random-seed=42');
		http.createServer((request, response) => response.end()).listen(8080);`)
	w.start().expect(observe.Capture, "UnknownGenerator", "Node.js", "cannot be traced to its --random-seed", "SharedRandom")
	equal(t, "snapshots", len(w.snapshots()), 0)
}
