package node_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/rekindle-dev/rekindle/criu/edit"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/observe"
)

const drawingPuppet = `import numpy, random, ssl
weights = numpy.arange(1 << 20)
constant = random.Random(1)
draw = lambda: {
    'unseeded': {'random': str(random.random()), 'NumPy': str(numpy.random.random()), 'OpenSSL': ssl.RAND_bytes(8).hex()},
    'seeded': {'Random(1)': str(constant.random())},
}
draw()`

// captureAsLastRelease makes a named snapshot without what the last release did not record.
// It returns the source, and a workload that restores the snapshot.
func (w *workload) captureAsLastRelease() (source *replica, by *workload) {
	w.t.Helper()
	w.pod.Annotations[checkpointKey] = "old"
	source = w.source()
	w.replaceImage("generators.json", nil)
	w.replaceImage("edits.json", nil)

	dir := w.snapshots()[0].Path
	data, err := os.ReadFile(filepath.Join(dir, "manifest.json"))
	assert.Must(w.t, err)
	var manifest snapshot.Manifest
	assert.Must(w.t, json.Unmarshal(data, &manifest))
	manifest.Evidence = nil
	manifest.Settings.Allow = nil
	data, err = json.Marshal(manifest)
	assert.Must(w.t, err)
	w.replaceStoredFile(dir, "manifest.json", data)

	by = w.variant(w.t)
	by.pod.Annotations = map[string]string{restoreFromKey: "old"}
	return source, by
}

func expectOwnDraws(t *testing.T, replicas ...*replica) {
	t.Helper()
	var all []draws
	for _, r := range replicas {
		all = append(all, eval[draws](r, "draw()"))
	}
	compareDraws(t, 0, all)
}

func TestSnapshotWithoutFindingsIsSearchedOnceAndReseeded(t *testing.T) {
	t.Parallel()
	w := newWorkload(t, warmProbe).setup(drawingPuppet)
	source, by := w.captureAsLastRelease()
	kept := store.Dir(w.snapshots()[0].Path).LateGenerators()
	first := by.start()
	first.expect(observe.Start, "Restored", "MiB mapped")
	before, err := os.Stat(kept)
	assert.Must(t, err)
	second := by.clone()
	after, err := os.Stat(kept)
	assert.Must(t, err)
	assert.Equal(t, "whether the second clone took the first one's findings", os.SameFile(before, after), true)
	expectOwnDraws(t, source, first, second)
}

func TestSnapshotWithoutFindingsIsRefusedForAnUnknownGenerator(t *testing.T) {
	t.Parallel()
	const sharedRandom = "allow: [SharedRandom]"
	w := newWorkload(t, warmProbe, sharedRandom).setup(drawingPuppet, "random.seed(os.urandom(32))")
	source, by := w.captureAsLastRelease()
	by.start().expect(observe.Start, "UnknownGenerator", "32 bytes", "SharedRandom")
	assert.Equal(t, "token", by.set(sharedRandom).clone().token(), source.token())
}

// A snapshot that lost them on its way would be searched again, and would still restore. So the files are checked too.
func TestFindingsAndNotesTravelWithASnapshot(t *testing.T) {
	share(t)
	w := newWorkload(t, warmProbe).setup(drawingPuppet)
	source := w.source()
	source.awaitPush("Pushed")
	archive := filepath.Join(t.TempDir(), "snapshot.tar")
	rekindle(t, "export", w.snapshots()[0].ID, archive)
	cloneOfCopy := func() *replica {
		clone := w.clone()
		dir := store.Dir(w.snapshots()[0].Path)
		_, err := os.Stat(dir.Generators())
		assert.Must(t, err)
		_, err = edit.ReadNotes(dir.Images())
		assert.Must(t, err)
		return clone
	}
	w.forget()
	fetched := cloneOfCopy()
	w.forget()
	rekindle(t, "import", archive)
	expectOwnDraws(t, source, fetched, cloneOfCopy())
}

func TestCloneOfACloneIsReseededAgain(t *testing.T) {
	t.Parallel()
	w := newWorkload(t, warmProbe).setup(drawingPuppet)
	w.pod.Annotations[checkpointKey] = "first"
	source := w.source()
	middle := w.variant(t)
	middle.pod.Annotations[restoreFromKey] = "first"
	middle.pod.Annotations[checkpointKey] = "second"
	clone := middle.clone()
	clone.expect(observe.Capture, "Captured")
	last := w.variant(t)
	last.pod.Annotations = map[string]string{restoreFromKey: "second"}
	expectOwnDraws(t, source, clone, last.clone(), last.clone())
}
