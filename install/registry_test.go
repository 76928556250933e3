package install_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rekindle-dev/rekindle/install"
	"github.com/rekindle-dev/rekindle/plugin/config"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/keyring"
)

func newKeys() string { return string(keyring.Ring{keyring.NewKey(time.Time{})}.Text()) }

// hasSecrets checks that a directory has just these files, for their owner alone.
func (d dir) hasSecrets(within string, want map[string]string) {
	d.t.Helper()
	if entries, _ := os.ReadDir(d.path(within)); len(entries) != len(want) {
		d.t.Errorf("%s has %v, want %d files", within, entries, len(want))
	}
	tree := d.tree()
	for name, content := range want {
		if got := tree[filepath.Join(within, name)]; got != "-rw-------\n"+content {
			d.t.Errorf("%s/%s is %q", within, name, got)
		}
	}
}

func TestRegistryFiles(t *testing.T) {
	d := sampleNode(t, "v3-imports")
	before := d.tree()
	files := map[string]string{
		"keys": newKeys(), "config.json": `{"auths": {"registry.example": {"password": "hunter2"}}}`, "ca.crt": "PEM",
	}
	// As the kubelet lays out a volume.
	source := newDir(t, map[string]string{"notes.txt": "not for the node"})
	for name, content := range files {
		source.write("..data/"+name, content)
		must(t, os.Symlink("..data/"+name, source.path(name)))
	}
	given := install.Options{RegistryFiles: source.root}

	diff := d.install(install.Options{RegistryFiles: source.root, DryRun: true})
	if !strings.Contains(diff, config.DefaultRegistryDir+"/keys") || strings.Contains(diff, "hunter2") ||
		strings.Contains(diff, strings.Split(files["keys"], "\n")[1]) {
		t.Errorf("the diff must name the files, and show none:\n%s", diff)
	}
	d.expectTree("after a dry run", before)

	d.install(given)
	d.hasSecrets(config.DefaultRegistryDir, files)
	installed := d.tree()
	for _, again := range []install.Options{given, {}} {
		if report := d.install(again); !strings.Contains(report, "Nothing was changed") {
			t.Errorf("a second run says %q", report)
		}
		d.expectTree("after a second run", installed)
	}

	files["keys"] += newKeys()
	source.write("keys", files["keys"])
	delete(files, "ca.crt")
	must(t, os.Remove(source.path("..data/ca.crt")))
	must(t, os.Chmod(d.path(config.DefaultRegistryDir+"/config.json"), 0o644))
	d.install(given)
	d.hasSecrets(config.DefaultRegistryDir, files)

	d.install(install.Options{RegistryFiles: source.root, Settings: []string{"registry_dir=/srv/registry"}})
	d.hasSecrets("/srv/registry", files)
	d.hasSecrets(config.DefaultRegistryDir, nil)

	d.uninstall(install.Options{})
	d.expectTree("after the uninstall", before)
}

func TestOperatorsRegistryFilesStay(t *testing.T) {
	d := sampleNode(t, "v3-imports")
	d.write(config.DefaultRegistryDir+"/keys", newKeys())
	before := d.tree()
	d.install(install.Options{RegistryFiles: newDir(t, map[string]string{"ca.crt": "PEM"}).root})
	d.uninstall(install.Options{})
	d.expectTree("after the uninstall", before)
}

func TestBadRegistryFilesChangeNothing(t *testing.T) {
	d := sampleNode(t, "v3-imports")
	d.install(install.Options{RegistryFiles: newDir(t, map[string]string{"keys": newKeys()}).root})
	installed := d.tree()
	loop := newDir(t, nil)
	must(t, os.Symlink("keys", loop.path("keys")))
	for _, tc := range []struct{ source, want string }{
		{newDir(t, map[string]string{"keys": "# ours\nhunter2\n"}).root, "/keys: line 2: this is not a key"},
		{newDir(t, map[string]string{"keys": ""}).root, "/keys: it has no key"},
		{newDir(t, map[string]string{"keys/keys": newKeys()}).root, "is a directory"},
		{newDir(t, map[string]string{"keys": newKeys()}).path("keys"), "not a directory"},
		{newDir(t, nil).path("missing"), "no such file"},
		{loop.root, "symbolic links"},
	} {
		_, err := d.tryInstall(install.Options{RegistryFiles: tc.source})
		if err == nil || !strings.Contains(err.Error(), tc.want) || !strings.Contains(err.Error(), tc.source) ||
			strings.Contains(err.Error(), "hunter2") {
			t.Fatalf("got %v, want the path and %q", err, tc.want)
		}
		d.expectTree("after "+tc.want, installed)
	}
}
