package install_test

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rekindle-dev/rekindle/install"
)

const (
	containerdConfig = "/etc/containerd/config.toml"
	daemonConfig     = "/etc/rekindle/config.toml"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A dir is a node image, or a bundle.
type dir struct {
	t    *testing.T
	root string
}

func newDir(t *testing.T, files map[string]string) dir {
	d := dir{t, t.TempDir()}
	for path, content := range files {
		d.write(path, content)
	}
	return d
}

func sampleNode(t *testing.T, name string) dir {
	d := newDir(t, nil)
	must(t, os.CopyFS(d.root, os.DirFS(filepath.Join("testdata/nodes", name))))
	return d
}

// newBundle returns the folder of its programs. Nothing is run in an image, so they are only text.
func newBundle(t *testing.T, version string) string {
	files := map[string]string{}
	names := []string{"bin/rekindle", "bin/rekindled", "bin/rekindle-runtime", "criu/criu", "criu/lib/criu", "licenses/LICENSE"}
	for _, name := range names {
		files[name] = name + " " + version
	}
	return newDir(t, files).path("bin")
}

func (d dir) path(within string) string { return filepath.Join(d.root, within) }

func (d dir) write(path, content string) {
	must(d.t, os.MkdirAll(filepath.Dir(d.path(path)), 0o755))
	must(d.t, os.WriteFile(d.path(path), []byte(content), 0o640))
}

func (d dir) read(path string) string {
	d.t.Helper()
	content, err := os.ReadFile(d.path(path))
	must(d.t, err)
	return string(content)
}

func (d dir) has(path string, fragments ...string) {
	d.t.Helper()
	for _, fragment := range fragments {
		if content := d.read(path); !strings.Contains(content, fragment) {
			d.t.Errorf("%s lacks %q:\n%s", path, fragment, content)
		}
	}
}

// tree describes everything in the directory.
func (d dir) tree() map[string]string {
	tree := map[string]string{}
	must(d.t, filepath.WalkDir(d.root, func(path string, entry fs.DirEntry, err error) error {
		must(d.t, err)
		info, err := entry.Info()
		content, _ := os.Readlink(path)
		path = strings.TrimPrefix(path, d.root)
		if entry.Type().IsRegular() {
			content = d.read(path)
		}
		tree[path] = fmt.Sprint(info.Mode(), "\n", content)
		return err
	}))
	return tree
}

func (d dir) expectTree(when string, want map[string]string) {
	d.t.Helper()
	got := d.tree()
	both := maps.Clone(got)
	maps.Copy(both, want)
	for _, path := range slices.Sorted(maps.Keys(both)) {
		if got[path] != want[path] {
			d.t.Errorf("%s, %s is %q, want %q", when, path, got[path], want[path])
		}
	}
}

func (d dir) tryInstall(o install.Options) (string, error) {
	var report strings.Builder
	o.Root, o.Out = d.root, &report
	if o.From == "" {
		o.From = newBundle(d.t, "1")
	}
	err := install.Install(d.t.Context(), o)
	return report.String(), err
}

func (d dir) install(o install.Options) string {
	d.t.Helper()
	report, err := d.tryInstall(o)
	must(d.t, err)
	return report
}

func (d dir) uninstall(o install.Options) string {
	d.t.Helper()
	var report strings.Builder
	o.Root, o.Out = d.root, &report
	must(d.t, install.Uninstall(d.t.Context(), o))
	return report.String()
}
