package node_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/observe"
)

// restoring returns a workload that restores the snapshot of a name, and no other.
func (w *workload) restoring(name string) *workload {
	by := w.variant(w.t)
	delete(by.pod.Annotations, checkpointKey)
	by.pod.Annotations[restoreFromKey] = name
	by.pod.Annotations["rekindle.dev/snapshot"] = "manual"
	return by
}

func TestANameCapturedAgainLeavesTheAutomaticSnapshot(t *testing.T) {
	t.Parallel()
	both := newWorkload(t, warmProbe)
	automatic := both.variant(t)
	again := both.variant(t)
	both.pod.Annotations[checkpointKey] = "warm"
	both.pod.Annotations["rekindle.dev/snapshot"] = "auto"
	first := both.source().token()
	again.pod.Annotations[checkpointKey] = "warm"
	again.pod.Annotations["rekindle.dev/snapshot"] = "manual"
	second := again.source().token()

	assert.Equal(t, "the automatic clone's token", automatic.clone().token(), first)
	assert.Equal(t, "the named clone's token", both.restoring("warm").clone().token(), second)
	assert.Equal(t, "the first snapshot's name", both.snapshots()[1].Name, "")
}

func TestANamedSnapshotSurvivesAReadError(t *testing.T) {
	t.Parallel()
	named := newWorkload(t, warmProbe)
	automatic := named.variant(t)
	named.pod.Annotations[checkpointKey] = "warm"
	named.pod.Annotations["rekindle.dev/snapshot"] = "manual"
	token := named.source().token()

	// A read of a process's first page fails with EIO.
	manifest := filepath.Join(named.snapshots()[0].Path, "manifest.json")
	assert.Must(t, os.Rename(manifest, manifest+"~"))
	assert.Must(t, os.Symlink("/proc/self/mem", manifest))
	assert.Equal(t, "state", named.snapshots()[0].State, "Unreadable")
	cold := automatic.start()
	cold.expect(observe.Start, "RestoreFailed", "cannot be read for now")
	cold.expect(observe.Capture, "Captured")

	assert.Must(t, os.Rename(manifest+"~", manifest))
	assert.Equal(t, "token", named.restoring("warm").clone().token(), token)
}
