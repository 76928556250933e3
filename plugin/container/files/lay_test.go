package files

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"testing"
)

func TestNothingReachesOutside(t *testing.T) {
	d := newTree(t)
	outside := tree(d.at("outside"))
	must(t, outside.write("secret", "secret"))
	before := outside.describe(t)
	entry := func(kind byte, name, target string) tar.Header {
		return tar.Header{Typeflag: kind, Name: name, Linkname: target, Mode: 0o777, Uid: 9}
	}
	file := func(name string) tar.Header { return entry(tar.TypeReg, name, "") }
	for _, tc := range []struct {
		name    string
		entries []tar.Header
		refused bool // by a volume too, which may instead leave what is there
	}{
		{"parent", []tar.Header{file("../outside/new")}, true},
		{"parent within", []tar.Header{file("a/../../outside/new")}, true},
		{"absolute", []tar.Header{file(outside.at("new"))}, true},
		{"parent's metadata", []tar.Header{entry(tar.TypeDir, "..", "")}, true},
		{"hard link up", []tar.Header{entry(tar.TypeLink, "l", "../outside/secret")}, true},
		{"hard link absolute", []tar.Header{entry(tar.TypeLink, "l", outside.at("secret"))}, true},
		{"hard link through a symlink", []tar.Header{entry(tar.TypeLink, "l", "dir/secret")}, true},
		{"hard link to a symlink", []tar.Header{entry(tar.TypeLink, "l", "file")}, false},
		{"through its own symlink", []tar.Header{entry(tar.TypeSymlink, "s", "../outside"), file("s/new")}, false},
		{"through a symlink", []tar.Header{file("dir/new")}, false},
		{"over a symlink", []tar.Header{file("file"), entry(tar.TypeDir, "dir", "")}, false},
		{"deletion through a symlink", []tar.Header{entry(tar.TypeChar, "dir/secret", "")}, false},
		{"deletion of a symlink", []tar.Header{entry(tar.TypeChar, "dir", "")}, false},
		{"deletion of the root", []tar.Header{entry(tar.TypeChar, ".", "")}, false},
		{"symlink's metadata", []tar.Header{entry(tar.TypeSymlink, "s", outside.at("secret"))}, false},
		{
			"directory swapped for a symlink", []tar.Header{entry(tar.TypeDir, "d", ""),
				entry(tar.TypeSymlink, "d", string(outside))}, false,
		},
	} {
		t.Run(tc.name, func(t *testing.T) {
			crafted, root := craft(t, tc.entries...), tree(d.at("root"))
			for _, lay := range []func() error{
				func() error { return Layer{rootfs: string(root)}.Lay(t.Context(), crafted) },
				func() error {
					undo, err := LayVolume(t.Context(), crafted, string(root), nil)
					outside.expect(t, before)
					must(t, undo())
					return err
				},
			} {
				must(t, os.RemoveAll(string(root)), root.mkdir("a"),
					os.Symlink(string(outside), root.at("dir")), os.Symlink(outside.at("secret"), root.at("file")))
				if err := lay(); err == nil && tc.refused {
					t.Error("it was accepted")
				}
				outside.expect(t, before)
			}
		})
	}
}

func TestUndoFollowsNoSymlink(t *testing.T) {
	source, clone, outside := newTree(t), newTree(t), newTree(t)
	must(t, source.write("d/f", "x"), outside.write("f", "outside"))
	undo, err := LayVolume(t.Context(), saveVolume(t, source), string(clone), nil)
	must(t, err, os.RemoveAll(clone.at("d")), os.Symlink(string(outside), clone.at("d")))
	_ = undo() // may report the symlink
	outside.expectContent(t, "f", "outside")
}

func TestSaveFollowsNoSymlink(t *testing.T) {
	source, outside := newTree(t), newTree(t)
	must(t, outside.write("f", "classified"), outside.setXattr("f", "user.a", "classified"),
		os.Symlink(string(outside), source.at("dir")), os.Symlink(outside.at("f"), source.at("file")))
	if content, err := os.ReadFile(saveVolume(t, source)); err != nil || strings.Contains(string(content), "classified") {
		t.Errorf("the tar holds a file from outside, or %v", err)
	}
}

func TestLayRefusesTruncatedTar(t *testing.T) {
	source := newTree(t)
	must(t, source.write("a", "a"), source.sparse("b", 1<<16, 0))
	saved := saveVolume(t, source)
	info, err := os.Stat(saved)
	must(t, err)
	for size := info.Size() - 512; size >= 0; size -= 512 {
		must(t, os.Truncate(saved, size))
		if _, err := LayVolume(t.Context(), saved, t.TempDir(), nil); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("cut at %d: got %v", size, err)
		}
	}
}

func TestLayStopsWithinAFile(t *testing.T) {
	source := newTree(t)
	must(t, source.write("f", strings.Repeat("x", 1<<20)))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var copied int64
	tarFile := saveVolume(t, tree(source.at("f")))
	err := lay(ctx, tarFile, t.TempDir(), func(_ *placer, _ *tar.Header, content io.Reader) (err error) {
		cancel()
		copied, err = io.Copy(io.Discard, content)
		return err
	})
	if !errors.Is(err, context.Canceled) || copied == 1<<20 {
		t.Errorf("got %v after %d bytes", err, copied)
	}
}
