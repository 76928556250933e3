package files

import (
	"os"
	"testing"
)

// initialised is a volume as an init container leaves it.
func initialised(t *testing.T) tree {
	d := newTree(t)
	must(t, d.write("kept", "same"), d.write("changed", "before"), d.write("removed/deep/file", "x"),
		d.write("becomes-a-directory", ""),
		d.write("becomes-a-file/child", ""), d.write("first", "linked"), d.link("first", "second"),
		os.Symlink("kept", d.at("link")), d.mkdir("private"))
	return d
}

func TestMirrorRepeatsWhatAStartDid(t *testing.T) {
	source, clone := initialised(t), initialised(t)
	must(t, source.write("changed", "after!"), source.write("first", "LINKED"), source.write("added/file", "new"),
		os.RemoveAll(source.at("removed")), os.Chmod(source.at("private"), 0o700),
		os.Remove(source.at("becomes-a-directory")), source.write("becomes-a-directory/child", "x"),
		os.RemoveAll(source.at("becomes-a-file")), source.write("becomes-a-file", "x"),
		os.Remove(source.at("link")), os.Symlink("changed", source.at("link")))
	_, want := summaries(t, source)
	_, before := summaries(t, clone)
	kept, err := os.Stat(clone.at("kept"))
	must(t, err)

	undo, err := MirrorVolume(t.Context(), saveVolume(t, source), string(clone), tarPath(t))
	must(t, err)
	if _, got := summaries(t, clone); got.Digest != want.Digest {
		t.Errorf("the clone has\n%q\nand the source\n%q", clone.describe(t), source.describe(t))
	}
	if now, err := os.Stat(clone.at("kept")); err != nil || !os.SameFile(kept, now) {
		t.Errorf("a file that was equal has been replaced (%v)", err)
	}

	must(t, undo())
	if _, got := summaries(t, clone); got.Digest != before.Digest {
		t.Errorf("after the undo the clone has\n%q\nwant\n%q", clone.describe(t), initialised(t).describe(t))
	}
	must(t, clone.write("first", "again"))
	clone.expectContent(t, "second", "again")
}

func TestMirrorOfOneFile(t *testing.T) {
	source, clone := initialised(t), initialised(t)
	must(t, source.write("changed", "now"))
	undo, err := MirrorVolume(t.Context(), saveVolume(t, tree(source.at("changed"))), clone.at("changed"), tarPath(t))
	must(t, err)
	clone.expectContent(t, "changed", "now")
	must(t, undo())
	clone.expectContent(t, "changed", "before")
}

func TestCheckSubset(t *testing.T) {
	source, clone := initialised(t), initialised(t)
	must(t, source.write("added", "x"))
	saved := saveVolume(t, source)
	expectConflict(t, CheckSubset(t.Context(), saved, string(clone)), false)
	must(t, clone.write("changed", "by this pod"))
	expectConflict(t, CheckSubset(t.Context(), saved, string(clone)), true)
}

func TestSaveHeldLeavesTheOtherFilesOut(t *testing.T) {
	source, clone, saved := initialised(t), newTree(t), tarPath(t)
	must(t, SaveHeld(saved, string(source), []string{"second"}))
	_, err := LayVolume(t.Context(), saved, string(clone), nil)
	must(t, err)
	clone.expectContent(t, "second", "linked")
	if left, err := os.ReadDir(clone.at("removed/deep")); err != nil || len(left) > 0 {
		t.Errorf("a directory with no held file has %v (%v)", left, err)
	}
}
