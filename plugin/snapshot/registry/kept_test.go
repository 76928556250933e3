package registry

import (
	"testing"

	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// pushKept makes a snapshot whose pages differ from another's only in their last chunk.
func (m *mock) pushKept(replaces string) (store.Snapshot, *Entry) {
	m.client.chunking = chunking{leastBytes: 1 << 20, mostChunks: 100}
	own := m.snapshot(1<<20, func(manifest *snapshot.Manifest) {
		manifest.Automatic = false
		manifest.KeptIn = &snapshot.StateRef{Name: "pod-web", UID: "uid"}
	})
	check(m.t, m.open().PushKept(m.t.Context(), own, replaces, m.t.TempDir()))
	entry, err := m.open().FindKept(m.t.Context(), "shop", own.ID, "main")
	check(m.t, err)
	return own, entry
}

func TestKeptStateSendsWhatChangedOnEachVendor(t *testing.T) {
	onEachVendor(t, func(t *testing.T, m *mock, want fate) {
		first, earlier := m.pushKept("")
		second, later := m.pushKept(first.ID)
		if sent := chunksNotIn(later.header, earlier.header); len(sent) != 1 || len(later.Chunks) != 2 {
			t.Errorf("%d of %d chunks are new", len(sent), len(later.Chunks))
		}
		m.expectServed(second)
		if left, _ := m.open().FindKept(t.Context(), "shop", first.ID, "main"); (left != nil) != (want == stays) {
			t.Errorf("of the first, a node finds %v", left)
		}
	})
}

func TestKeptStateSendsAChunkThatTheRegistryHasLost(t *testing.T) {
	t.Parallel()
	m := newMock(t, vendor{})
	first, entry := m.pushKept("")
	m.open().origin.deleteBlobs(t.Context(), entry.Chunks)
	second, _ := m.pushKept(first.ID)
	m.expectServed(second)
}
