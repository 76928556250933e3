package node_test

import (
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"text/template"

	"github.com/pelletier/go-toml/v2"

	"github.com/rekindle-dev/rekindle/install"
	"github.com/rekindle-dev/rekindle/test/testenv/assert"
)

const sampleNodes = "../../install/testdata/nodes"

type table = map[string]any

func in(t table, path ...string) table {
	for _, name := range path {
		t, _ = t[name].(table)
	}
	return t
}

// dumpIn returns what this lane's containerd makes of a config in an image.
func dumpIn(t *testing.T, root, config string) (dump table) {
	t.Helper()
	const script = `mount --bind "$0/etc" /etc && mount --bind "$0/var/lib" /var/lib &&
touch "$1" && exec containerd --config "$1" config dump`
	output, err := exec.CommandContext(t.Context(), "unshare", "--mount", "sh", "-c", script, root, config).Output()
	if exit, ok := err.(*exec.ExitError); ok { //nolint:errorlint // it is not wrapped
		t.Fatalf("%v: %s", err, exit.Stderr)
	}
	assert.Must(t, toml.Unmarshal(output, &dump))
	return dump
}

// render does what k3s does at its start, for a base that is as it was last rendered.
func render(t *testing.T, config string) {
	templates, _ := filepath.Glob(filepath.Join(filepath.Dir(config), "*.tmpl"))
	for _, path := range templates {
		base, _, _ := strings.Cut(readFile(t, config), "[debug]")
		var rendered strings.Builder
		parsed := template.Must(template.New("").Parse(readFile(t, path) + `{{define "base"}}{{.}}{{end}}`))
		assert.Must(t, parsed.Execute(&rendered, base))
		assert.Must(t, os.WriteFile(config, []byte(rendered.String()), 0o644))
	}
}

func withoutZeros(t table) table {
	maps.DeleteFunc(t, func(_ string, value any) bool {
		if inner, ok := value.(table); ok {
			return len(withoutZeros(inner)) == 0
		}
		return reflect.ValueOf(value).IsZero() || fmt.Sprint(value) == "[]"
	})
	return t
}

func TestContainerdReadsWhatTheInstallerWrote(t *testing.T) {
	t.Parallel()
	var newest struct{ Version int }
	assert.Must(t, toml.Unmarshal([]byte(succeed(t, words("containerd config default"))), &newest))
	programs := t.TempDir()
	succeed(t, []string{"sh", "-c", `cd "$0" && touch rekindle rekindled rekindle-runtime`, programs})
	nodes, err := os.ReadDir(sampleNodes)
	assert.Must(t, err)
	for i, node := range nodes {
		t.Run(node.Name(), func(t *testing.T) {
			root := t.TempDir()
			config := containerdConfig
			assert.Must(t, os.CopyFS(root, os.DirFS(filepath.Join(sampleNodes, node.Name()))))
			if name, _, _ := strings.Cut(node.Name(), "-"); name == "k3s" || name == "rke2" {
				config = "/var/lib/rancher/" + name + "/agent/etc/containerd/config.toml"
			}
			var written struct{ Version int }
			text, err := os.ReadFile(root + config)
			if toml.Unmarshal(text, &written) == nil && written.Version > newest.Version {
				t.Skipf("this containerd does not know config version %d", written.Version)
			}
			succeed(t, []string{"sh", "-c", `cd "$0" && mkdir -p etc/containerd var/lib usr/sbin && touch usr/sbin/criu`, root})
			before := dumpIn(t, root, config)
			asDefault := i%2 == 0 && node.Name() != "k3s-v2-own-template"
			if err != nil {
				assert.Must(t, os.Remove(root+config))
			}
			options := install.Options{Root: root, From: programs, DefaultRuntime: &asDefault, Out: io.Discard}
			assert.Must(t, install.Install(t.Context(), options))
			render(t, root+config)
			expectOnlyRekindleAdded(t, before, dumpIn(t, root, config), asDefault)
		})
	}
}

func expectOnlyRekindleAdded(t *testing.T, before, after table, asDefault bool) {
	cri := func(dump table) table {
		if current := in(dump, "plugins", "io.containerd.cri.v1.runtime", "containerd"); current != nil {
			return current
		}
		return in(dump, "plugins", "io.containerd.grpc.v1.cri", "containerd")
	}
	base := cri(before)["default_runtime_name"].(string)
	handler := in(cri(after), "runtimes", "rekindle")
	nri := in(after, "plugins", "io.containerd.nri.v1.nri")
	pluginDisabled := strings.Contains(fmt.Sprint(after["disabled_plugins"]), "nri")
	if nri["disable"] != false || nri["disable_connections"] != false || pluginDisabled {
		t.Errorf("NRI is %v, and %v are disabled", nri, after["disabled_plugins"])
	}
	assert.Equal(t, "the runtime", fmt.Sprint(in(handler, "options")["BinaryName"]), "/opt/rekindle/current/bin/rekindle-runtime")
	assert.Equal(t, "being the default", cri(after)["default_runtime_name"] == "rekindle", asDefault)

	delete(in(cri(after), "runtimes"), "rekindle")
	for _, dump := range []table{before, after} {
		// containerd fills this in later for a handler that it has no built-in default for.
		for _, each := range append([]any{handler}, in(cri(dump), "runtimes")["runc"], in(cri(dump), "runtimes")[base]) {
			fields, _ := each.(table)
			delete(fields, "sandboxer")
			delete(fields, "sandbox_mode")
		}
		delete(cri(dump), "default_runtime_name")
		delete(in(dump, "plugins"), "io.containerd.nri.v1.nri")
		delete(dump, "imports")
		delete(dump, "disabled_plugins")
	}
	if !reflect.DeepEqual(withoutZeros(before), withoutZeros(after)) {
		t.Errorf("other settings have changed from\n%v\nto\n%v", before, after)
	}
	inherited := in(cri(before), "runtimes", base)
	passed, _ := inherited["pod_annotations"].([]any)
	inherited["pod_annotations"] = append(passed, "rekindle.dev/keep-state", "rekindle.dev/snapshot")
	delete(in(inherited, "options"), "BinaryName")
	delete(in(handler, "options"), "BinaryName")
	if !reflect.DeepEqual(withoutZeros(handler), withoutZeros(inherited)) {
		t.Errorf("the handler is %v, and %s is %v", handler, base, inherited)
	}
}
