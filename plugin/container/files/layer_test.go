package files

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// In the kernel's encoding: CAP_NET_BIND_SERVICE, and an ACL that lets user 1000 read.
const (
	capability = "\x01\x00\x00\x02\x00\x04\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"
	acl        = "\x02\x00\x00\x00" + "\x01\x00\x07\x00\xff\xff\xff\xff" + "\x02\x00\x04\x00\xe8\x03\x00\x00" +
		"\x04\x00\x05\x00\xff\xff\xff\xff" + "\x10\x00\x05\x00\xff\xff\xff\xff" + "\x20\x00\x05\x00\xff\xff\xff\xff"
)

func newImage(t *testing.T) tree {
	t.Helper()
	d := newTree(t)
	must(t, d.write("etc/kept", "kept"), d.write("etc/conf", "old"), d.write("app/a", "a"), d.write("app/lib/b", "b"),
		os.Symlink("app/lib", d.at("lib")), d.setXattr("app", "user.image", "1"),
		d.mkdir("shared"), d.setXattr("shared", "system.posix_acl_default", acl))
	return d
}

// newRoot mounts an overlay in the layout of containerd's snapshotter.
func newRoot(t *testing.T, snapshots tree, lower, options string) tree {
	t.Helper()
	root := newTree(t)
	must(t, snapshots.mkdir("top/fs"), snapshots.mkdir("top/work"))
	mount(t, "overlay", string(root), unix.MS_NOSUID,
		fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s,%s", lower, snapshots.at("top/fs"), snapshots.at("top/work"), options))
	return root
}

func layerOf(t *testing.T, root tree) Layer {
	t.Helper()
	l, err := OpenLayer(string(root))
	must(t, err)
	return l
}

func container(t *testing.T, image tree, options string) (tree, Layer) {
	t.Helper()
	root := newRoot(t, newTree(t), string(image), options)
	return root, layerOf(t, root)
}

func expectPristine(t *testing.T, l Layer, want bool) {
	t.Helper()
	if got, err := l.Pristine(); got != want || err != nil {
		t.Errorf("Pristine() = %v, %v; want %v", got, err, want)
	}
}

// everyKind makes one file of each kind that a layer and a volume must carry.
func everyKind(d tree) []error {
	then := time.Unix(1e9, 123456789)
	old := []unix.Timespec{{Sec: -5}, {Sec: 7, Nsec: 9}}
	return []error{
		d.write("new/deep/file", "new"), d.write("new/empty", ""), d.write("new/\xff\n é/"+strings.Repeat("n", 255), "odd"),
		d.link("new/deep/file", "new/twin"), d.link("new/deep/file", "a-twin"),
		os.Symlink("/nowhere", d.at("new/dangling")), os.Symlink("deep", d.at("new/relative")),
		os.Lchown(d.at("new/relative"), 3, 4), d.link("new/dangling", "new/dangling-twin"),
		unix.UtimesNanoAt(unix.AT_FDCWD, d.at("new/relative"), old, unix.AT_SYMLINK_NOFOLLOW),
		unix.Mkfifo(d.at("new/fifo"), 0o620), unix.Mknod(d.at("new/null"), unix.S_IFCHR|0o600, int(unix.Mkdev(1, 3))),
		d.sparse("new/holes", 1<<20, 8192, 1<<19), d.sparse("new/hole", 1<<16), d.sparse("new/tail", 1<<16, 1<<16-1),
		d.write("new/tool", "#!"), os.Chown(d.at("new/tool"), 1000, 1<<30), unix.Chmod(d.at("new/tool"), 0o6755),
		d.setXattr("new/tool", "security.capability", capability), d.setXattr("new/empty", "system.posix_acl_access", acl),
		d.setXattr("new/twin", "user.binary", "\x00\xff\n"), d.setXattr("new/twin", "user.empty", ""),
		d.setXattr("new/twin", "user.a=b%3D", "c"),
		os.Chown(d.at("new/deep"), 5, 6), unix.Chmod(d.at("new/deep"), 0o3500),
		os.Chtimes(d.at("new/deep"), then, then), os.Chtimes(d.at("new/twin"), then, time.Unix(0, 0)),
	}
}

func TestLayerRoundTrip(t *testing.T) {
	const plain, redirecting = "index=off", "index=off,redirect_dir=on,metacopy=on"
	remake := func(d tree) []error { return []error{os.RemoveAll(d.at("app")), d.write("app/lib/c", "c")} }
	for _, tc := range []struct {
		name, options string
		change        func(tree) []error
	}{
		{"every kind of new file", plain, everyKind},
		{"changed and deleted", plain, func(d tree) []error {
			return []error{d.write("etc/conf", "new"), os.Remove(d.at("app/a")), os.RemoveAll(d.at("app/lib"))}
		}},
		{"link to a file of the image", plain, func(d tree) []error { return []error{d.link("etc/conf", "app/conf")} }},
		{"changed kinds", plain, func(d tree) []error {
			return []error{
				os.Remove(d.at("lib")), d.write("lib/b", "own"), os.Remove(d.at("etc/conf")), d.write("etc/conf/d", "d"),
				os.RemoveAll(d.at("app")), os.Symlink("etc", d.at("app")),
			}
		}},
		{"opaque directory", plain, remake},
		{"opaque directory with userxattr", "userxattr", remake},
		{"renamed directory", redirecting, func(d tree) []error {
			return []error{os.Rename(d.at("app"), d.at("etc/app")), os.Remove(d.at("etc/app/a"))}
		}},
		{"metadata alone", redirecting, func(d tree) []error {
			return []error{os.Chmod(d.at("etc/conf"), 0o400), os.Rename(d.at("app/a"), d.at("a"))}
		}},
		{"the root itself", plain, func(d tree) []error {
			return []error{os.Chmod(d.at("."), 0o711), os.Chown(d.at("."), 1, 2), d.setXattr(".", "user.a", "b"), d.write("f", "f")}
		}},
		{"removed attribute", plain, func(d tree) []error { return []error{unix.Removexattr(d.at("app"), "user.image")} }},
		{"no inherited ACL", plain, func(d tree) []error {
			return []error{d.write("f", "f"), os.Rename(d.at("f"), d.at("shared/f"))}
		}},
		{"volatile", plain + ",volatile", func(d tree) []error { return []error{d.write("f", "f")} }},
	} {
		t.Run(tc.name, func(t *testing.T) {
			image, saved := newImage(t), tarPath(t)
			source, from := container(t, image, tc.options)
			clone, to := container(t, image, tc.options)
			fresh := clone.describe(t)
			expectPristine(t, to, true)

			must(t, tc.change(source)...)
			must(t, from.Save(saved, nil), to.Lay(t.Context(), saved))
			clone.expect(t, source.describe(t))
			expectPristine(t, to, false)

			must(t, to.Reset())
			clone.expect(t, fresh)
			expectPristine(t, to, true)
			must(t, to.Lay(t.Context(), saved))
			clone.expect(t, source.describe(t))
		})
	}
}

func TestSaveLeavesOut(t *testing.T) {
	image, saved := newImage(t), tarPath(t)
	source, from := container(t, image, "")
	clone, to := container(t, image, "")
	must(t, source.write("tmp/resume", "x"), source.link("tmp/resume", "tmp/twin"), source.write("cache/f", "x"),
		os.Remove(source.at("app/a")), source.setXattr("tmp/twin", "trusted.node", "x"),
		os.Remove(source.at("etc/conf")), unix.Mknod(source.at("etc/conf"), unix.S_IFSOCK, 0),
		from.Save(saved, []string{"tmp/resume", "cache", "app/a"}), to.Lay(t.Context(), saved))

	// An omitted name stays deleted, and a socket's name must be free for CRIU to bind.
	for _, name := range []string{"tmp/resume", "cache", "app/a", "etc/conf"} {
		clone.expectContent(t, name, "")
	}
	clone.expectContent(t, "tmp/twin", "x")
	if got := xattrsOf(t, clone.at("tmp/twin")); strings.Contains(got, "trusted") {
		t.Errorf("carried%s", got)
	}
	if content, _ := os.ReadFile(saved); strings.Contains(string(content), "etc/kept") {
		t.Error("the tar holds a file of the image")
	}
}

func TestSaveSinceStampsHasOnlyLaterChanges(t *testing.T) {
	image, saved := newImage(t), tarPath(t)
	source, from := container(t, image, "redirect_dir=on")
	clone, to := container(t, image, "redirect_dir=on")
	hook := func(d tree, device string) {
		must(t, d.write("etc/conf", device), d.write("made/for-"+device, "x"), d.write("made/changed", device),
			d.write("made/removed", device), d.write("made/deep/removed", device))
	}
	hook(source, "first")
	stamps, err := from.Stamps()
	must(t, err, source.write("made/new", "own"), os.Rename(source.at("made/new"), source.at("made/changed")),
		os.Remove(source.at("made/removed")), os.RemoveAll(source.at("made/deep")), from.Since(stamps).Save(saved, nil))
	hook(clone, "second")
	must(t, to.Lay(t.Context(), saved))
	for name, want := range map[string]string{
		"etc/conf": "second", "made/for-first": "", "made/for-second": "x", "made/changed": "own",
		"made/removed": "", "made/deep/removed": "",
	} {
		clone.expectContent(t, name, want)
	}
}

func TestResetRemountsManyLayers(t *testing.T) {
	snapshots := tree(newTree(t).at("container data"))
	// containerd shortens the names like this when they would not fit in a page.
	var layers []string
	for i := range 120 {
		layers = append(layers, fmt.Sprintf("%028d/fs", i))
		must(t, snapshots.write(layers[i]+"/f", fmt.Sprint("layer ", i)))
	}
	t.Chdir(string(snapshots))
	root := newRoot(t, snapshots, strings.Join(layers, ":"), "index=off")

	// The caller's working directory is of no concern, even if it is gone.
	gone := t.TempDir()
	t.Chdir(gone)
	must(t, os.Remove(gone), root.write("f", "changed"), layerOf(t, root).Reset())
	root.expectContent(t, "f", "layer 0")
	var stat unix.Statfs_t
	if must(t, unix.Statfs(string(root), &stat)); stat.Flags&unix.ST_NOSUID == 0 {
		t.Error("the new mount lost nosuid")
	}
}

func TestOpenLayerRefuses(t *testing.T) {
	readOnly := newTree(t)
	mount(t, "overlay", string(readOnly), 0, fmt.Sprintf("lowerdir=%s:%s", newImage(t), newImage(t)))

	// containerd removes the ID-mapped mounts of the layers once the root is mounted.
	image := newImage(t)
	idMapped := newRoot(t, newTree(t), string(image), "")
	must(t, os.Rename(string(image), filepath.Join(t.TempDir(), "moved")))

	for root, want := range map[tree]string{
		newTree(t): "not a writable overlay", readOnly: "not a writable overlay", idMapped: "could not be mounted again",
	} {
		if _, err := OpenLayer(string(root)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
