package files

import (
	"errors"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func saveVolume(t *testing.T, source tree, omit ...string) string {
	t.Helper()
	saved := tarPath(t)
	must(t, SaveVolume(saved, string(source), omit))
	return saved
}

func expectConflict(t *testing.T, err error, want bool) {
	t.Helper()
	if _, got := errors.AsType[*ConflictError](err); got != want || !want && err != nil {
		t.Errorf("got %v, want a conflict: %v", err, want)
	}
}

func TestVolumeRoundTrip(t *testing.T) {
	for _, fsType := range []string{"disk", "tmpfs"} {
		t.Run(fsType, func(t *testing.T) {
			source, clone := newTree(t), newTree(t)
			if fsType == "tmpfs" {
				mount(t, "tmpfs", string(clone), 0, "mode=755")
				if errors.Is(clone.setXattr(".", "user.probe", ""), unix.ENOTSUP) {
					t.Skip("tmpfs has no user attributes before Linux 6.6")
				}
				must(t, unix.Removexattr(string(clone), "user.probe"))
			}
			must(t, everyKind(source)...)
			want, empty := source.describe(t), clone.describe(t)
			must(t, source.write("resume", "x"))
			saved := saveVolume(t, source, "resume")

			undo, err := LayVolume(t.Context(), saved, string(clone), nil)
			must(t, err)
			clone.expect(t, want)

			// A restarted container finds its own files, and its undo must not take them.
			held := map[string]bool{".": true, "new/twin": true, "new/holes": true, "new/fifo": true, "new/deep": true}
			undoAgain, err := LayVolume(t.Context(), saved, string(clone), held)
			must(t, err, undoAgain())
			clone.expect(t, want)

			must(t, undo())
			clone.expect(t, empty)
		})
	}
}

func TestLayVolumeOverwritesNothing(t *testing.T) {
	source := newTree(t)
	must(t, source.write("a/new", "new"), source.write("d/f", "ours"), source.link("d/f", "twin"))
	saved := saveVolume(t, source)
	theirs := func(d tree) []error { return []error{d.write("d/f", "mine")} }
	for _, tc := range []struct {
		name, held string
		existing   func(tree) []error
		conflict   bool
	}{
		{"differs, not held", "a/new", theirs, false},
		{"differs", "d/f", theirs, true},
		{"equal", "d/f", func(d tree) []error { return []error{d.write("d/f", "ours")} }, false},
		{"longer", "d/f", func(d tree) []error { return []error{d.write("d/f", "ours too")} }, true},
		{"other mode", "d/f", func(d tree) []error { return []error{d.write("d/f", "ours"), os.Chmod(d.at("d/f"), 0o600)} }, true},
		{"FIFO", "d/f", func(d tree) []error { return []error{d.mkdir("d"), unix.Mkfifo(d.at("d/f"), 0o644)} }, true},
		{"file for its directory", "d/f", func(d tree) []error { return []error{d.write("d", "x")} }, true},
		{"symlink for its directory", "d/f", func(d tree) []error { return []error{os.Symlink("a", d.at("d"))} }, true},
		{"held by a new link to what differs", "twin", theirs, true},
		{
			"held by an old link to what differs", "twin",
			func(d tree) []error { return append(theirs(d), d.link("d/f", "twin")) }, true,
		},
		{"no longer linked", "twin", func(d tree) []error { return []error{d.write("twin", "mine")} }, true},
	} {
		t.Run(tc.name, func(t *testing.T) {
			clone := newTree(t)
			must(t, tc.existing(clone)...)
			before := clone.describe(t)
			undo, err := LayVolume(t.Context(), saved, string(clone), map[string]bool{tc.held: true})
			expectConflict(t, err, tc.conflict)
			clone.expectContent(t, "a/new", "new")
			must(t, undo())
			clone.expect(t, before)
		})
	}
}

func TestUndoKeepsWhatOthersAdded(t *testing.T) {
	source, clone := newTree(t), newTree(t)
	must(t, source.write("d/ours", "x"), source.write("d/removed", "x"))
	undo, err := LayVolume(t.Context(), saveVolume(t, source), string(clone), nil)
	must(t, err, clone.write("d/sidecar", "y"), os.Remove(clone.at("d/removed")), undo())
	clone.expectContent(t, "d/ours", "")
	clone.expectContent(t, "d/sidecar", "y")
}

func TestVolumeThatIsOneFile(t *testing.T) {
	d := newTree(t)
	must(t, d.write("source", "ours"))
	saved := saveVolume(t, tree(d.at("source")))
	for _, tc := range []struct {
		content        string
		held, conflict bool
	}{{"ours", true, false}, {"mine", true, true}, {"mine", false, false}} {
		must(t, d.write("clone", tc.content))
		undo, err := LayVolume(t.Context(), saved, d.at("clone"), map[string]bool{".": tc.held})
		expectConflict(t, err, tc.conflict)
		must(t, undo())
		d.expectContent(t, "clone", tc.content)
	}
}

func TestHolesTakeNoSpace(t *testing.T) {
	source, clone := newTree(t), newTree(t)
	must(t, source.sparse("f", 1<<36, 0, 1<<35))
	saved := saveVolume(t, source)
	_, err := LayVolume(t.Context(), saved, string(clone), nil)
	var stat unix.Stat_t
	must(t, err, unix.Stat(clone.at("f"), &stat))
	if used := DiskUsage(saved) + DiskUsage(string(clone)); stat.Size != 1<<36 || used == 0 || used > 8<<20 {
		t.Errorf("a file of %d bytes and its tar take %d", stat.Size, used)
	}
}

func TestMoreHolesThanAHeaderLists(t *testing.T) {
	source, clone := newTree(t), newTree(t)
	mount(t, "tmpfs", string(source), 0, "mode=755")
	mount(t, "tmpfs", string(clone), 0, "mode=755")
	offsets := make([]int64, maxExtents+3)
	for i := range offsets {
		offsets[i] = int64(i) * 8192
	}
	must(t, source.sparse("f", int64(len(offsets))*8192, offsets...))
	_, err := LayVolume(t.Context(), saveVolume(t, source), string(clone), nil)
	must(t, err)
	clone.expect(t, source.describe(t))
}

func TestSaveBoundsDepth(t *testing.T) {
	source := newTree(t)
	must(t, source.mkdir(strings.Repeat("d/", maxDepth+1)))
	if err := SaveVolume(tarPath(t), string(source), nil); err == nil || !strings.Contains(err.Error(), "nested") {
		t.Errorf("got %v", err)
	}
}
