package node_test

import (
	"testing"

	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/observe"
)

const nodeGenerators = "/app/generators.js"

func TestNodeClonesHaveTheirOwnGenerators(t *testing.T) {
	t.Parallel()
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

func TestNodeClonesHaveTheirOwnIDsFromPackages(t *testing.T) {
	t.Parallel()
	expectOwnGenerators(runtimeWorkload(t, testenv.RecentNodeImage, "node", nodeGenerators, "packages"))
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
	assert.Equal(t, "snapshots", len(w.snapshots()), 0)
}

func TestNodeWithAMinifiedPoolIsRefusedByName(t *testing.T) {
	t.Parallel()
	w := runtimeWorkload(t, testenv.NodeImage, "node", "-e", `(() => {
		let a = crypto.randomBytes(2688), b = 0;
		const c = () => a.toString('hex', b, b += 21);
		c();
		http.createServer((request, response) => response.end(request.url === '/id' ? c() : '')).listen(8080);
	})()`)
	w.start().expect(observe.Capture, "UnknownGenerator", "has drawn 2688 random bytes ahead", "SharedRandom")
	assert.Equal(t, "snapshots", len(w.snapshots()), 0)
}

// Node's library is edited to have another name for a symbol or a variable.
func TestUnknownNodeIsRefusedByName(t *testing.T) {
	t.Parallel()
	for name, rename := range map[string]string{
		"does not export V8's constants":                "s/v8dbg_TaggedSize/v8dbg_OthersSize/g",
		"the random bytes that crypto.randomUUID keeps": "s/uuidData/uuidPool/g",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := runtimeWorkload(t, testenv.RecentNodeImage, "sh", "-c", `
				cd /opt/conda/lib && LC_ALL=C sed -i '`+rename+`' libnode.so.* &&
				exec node -e "crypto.randomUUID(); http.createServer((request, response) => response.end()).listen(8080)"`)
			w.start().expect(observe.Capture, "UnknownGenerator", name, "SharedRandom")
			assert.Equal(t, "snapshots", len(w.snapshots()), 0)
		})
	}
}
