package node_test

import (
	"fmt"
	"testing"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/observe"
)

func TestManualModeDoesNothingUnasked(t *testing.T) {
	t.Parallel()
	w := newWorkload(t, warmProbe, httpLifecycle)
	w.source()
	w.pod.Annotations["rekindle.dev/snapshot"] = "manual"
	r := w.start()
	r.expect(observe.Start, "NotRequested")
	r.expect(observe.Capture, "NotRequested")
	r.awaitEvents("skipped")
}

func TestNamedSnapshot(t *testing.T) {
	t.Parallel()
	w := newWorkload(t, warmProbe, httpLifecycle)
	w.pod.Annotations[checkpointKey] = "golden"
	source := w.source()
	token := source.token()
	assert.Equal(t, "name", w.snapshots()[0].Name, "golden")

	// A restart does not replace it with a capture of the fresh process.
	source.restart().expect(observe.Capture, "Captured", w.snapshots()[0].ID)

	delete(w.pod.Annotations, checkpointKey)
	automatic := w.variant(t).create()
	assert.Must(t, automatic.Start(t.Context()))
	automatic.expect(observe.Start, "NoSnapshot")

	// A pod with no settings takes the snapshot's.
	w.pod.Annotations = map[string]string{restoreFromKey: "golden", "rekindle.dev/revision": "does not count"}
	clone := w.clone()
	assert.Equal(t, "token", clone.token(), token)
	clone.awaitEvents("checkpointing", "restored")

	renamed := w.variant(t)
	renamed.container.Metadata = &runtimeapi.ContainerMetadata{Name: "other"}
	renamed.pod.Annotations[restoreFromKey] = "golden/main"
	assert.Equal(t, "token", renamed.clone().token(), token)

	w.variant(t).env("LEVEL", "debug").start().expect(observe.Start, "SnapshotMismatch", "env LEVEL differs")
	elsewhere := newWorkload(t)
	elsewhere.pod.Annotations = w.pod.Annotations
	elsewhere.start().expect(observe.Start, "NoSnapshot", `"golden"`)
}

func TestMaxAge(t *testing.T) {
	t.Parallel()
	w := newWorkload(t, warmProbe, "maxAge: 1s")
	w.source()
	old := w.snapshots()[0].ID
	eventually(t, "the expiry", func() error {
		if state := w.snapshots()[0].State; state != "Expired" {
			return fmt.Errorf("the snapshot is %s", state)
		}
		return nil
	})
	w.source().expect(observe.Start, "SnapshotExpired", old)
	if now := w.snapshots(); len(now) != 1 || now[0].ID == old {
		t.Errorf("snapshots = %+v, want one in place of %s", now, old)
	}
}
