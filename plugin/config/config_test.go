package config

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"
)

func load(t *testing.T, content string) (Config, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "config.toml")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load(path)
}

func inUTF16(text string, order binary.AppendByteOrder) string {
	var encoded []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		encoded = order.AppendUint16(encoded, unit)
	}
	return string(encoded)
}

func TestDefaults(t *testing.T) {
	if got, err := Load(filepath.Join(t.TempDir(), "missing")); err != nil || got != defaults() {
		t.Errorf("a missing file gave %+v, %v", got, err)
	}
	if got, err := load(t, "# nothing\n"); err != nil || got != defaults() {
		t.Errorf("an empty file gave %+v, %v", got, err)
	}
	if got, err := Load(t.TempDir()); err == nil || got != defaults() {
		t.Errorf("a directory gave %+v, %v", got, err)
	}
}

func TestFilesAsSaved(t *testing.T) {
	const text = `# café
runtime = "crun"
criu = '/opt/rekindle/criu' # ours
store_dir = "/data/snap shots"
state_dir = "/run/r"
containerd_socket = "/run/c.sock"
nri_socket = "/run/n.sock"
kubeconfig = "/etc/kubelet.conf"
node_name = "n1"
metrics_address = "[::1]:9464"
store_quota_mib = 1_024
min_free_percent = 0
registry = "registry.example/snapshots"
registry_mirror = "http://localhost:5000/snapshots"
registry_dir = "/etc/r"
registry_expiry_hours = 1
https_proxy = "http://proxy.example:3128"
no_proxy = ".example,10.0.0.0/8"
`
	want := Config{
		Runtime: "crun", CRIU: "/opt/rekindle/criu", StoreDir: "/data/snap shots", StateDir: "/run/r",
		ContainerdSocket: "/run/c.sock", NRISocket: "/run/n.sock", Kubeconfig: "/etc/kubelet.conf",
		NodeName: "n1", MetricsAddress: "[::1]:9464", StoreQuotaMiB: 1024,
		Registry: "registry.example/snapshots", RegistryMirror: "http://localhost:5000/snapshots", RegistryDir: "/etc/r",
		RegistryExpiryHours: 1, HTTPSProxy: "http://proxy.example:3128", NoProxy: ".example,10.0.0.0/8",
	}
	for name, content := range map[string]string{
		"plain":            text,
		"BOM and CRLF":     "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"),
		"indented":         strings.ReplaceAll(text, "\n", " \n\n\t"),
		"no final newline": strings.TrimSpace(text),
	} {
		if got, err := load(t, content); err != nil || got != want {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestMistakes(t *testing.T) {
	for _, tc := range []struct{ content, want string }{
		{"\nstore-dir = '/a'", `line 2: unknown key "store-dir"`},
		{"[store]\ndir = '/a'", `line 1: unknown key "store"`},
		{"node_name = 'a'\nnode_name = 'b'", "line 2"},
		{"store_dir = /a", "line 1"},
		{"store_dir: /a", "line 1"},
		{"store_dir = “/a”", "line 1"},
		{"\nstore_quota_mib = '50G'", "line 2: store_quota_mib has the wrong type"},
		{"node_name = 7", "line 1: node_name has the wrong type"},
		{inUTF16("\ufeffruntime = 'crun'\r\n", binary.LittleEndian), "UTF-16"},
		{inUTF16("\ufeffruntime = 'crun'\r\n", binary.BigEndian), "UTF-16"},
		{"runtime = ''", "runtime is"},
		{"runtime = 'bin/runc'", "runtime is"},
		{"runtime = '/usr/local/bin/rekindle-runtime'", "runtime is"},
		{"criu = '/usr/bin/criu-4'", "a program named criu"},
		{"store_dir = '~/snapshots'", "store_dir is"},
		{"store_dir = '/'", "store_dir is"},
		{"state_dir = ''", "state_dir is"},
		{"store_dir = '/run/rekindle/'", "are the same"},
		{"state_dir = '/var/lib/rekindle/state'", "one is in the other"},
		{"store_dir = '/run/rekindle/store'", "one is in the other"},
		{"DISABLED = true", `unknown key "DISABLED"; write "disabled"`},
		{strings.Repeat("k", 40<<10) + " = 1", `unknown key "` + strings.Repeat("k", 64) + `"; remove`},
		{"containerd_socket = 'unix:///run/c.sock'", "containerd_socket is"},
		{"kubeconfig = 'kubelet.conf'", "kubeconfig is"},
		{"metrics_address = '9464'", "metrics_address is"},
		{"metrics_address = 'localhost:'", "metrics_address is"},
		{"metrics_address = ':94640'", "metrics_address is"},
		{"store_quota_mib = 0", "store_quota_mib is 0"},
		{"min_free_percent = 100", "min_free_percent is 100"},
		{"registry_mirror = 'mirror.example/snapshots'", "registry_mirror is set without registry"},
		{"https_proxy = 'proxy.example:3128'", "https_proxy is not a proxy's URL"},
		{"https_proxy = 'http://'", "https_proxy is not a proxy's URL"},
		{"https_proxy = 'ftp://proxy.example'", "https_proxy is not a proxy's URL"},
		{"https_proxy = 'http://me:hunter2@proxy.example'", "https_proxy has an account"},
		{"no_proxy = '.example'", "no_proxy is set without https_proxy"},
		{"https_proxy = 'http://proxy.example'\nno_proxy = \"a\\nb\"", "no_proxy has a line break"},
		{"credential_provider_config = '/a'", "set both"},
		{"credential_provider_bin_dir = '/a'", "set both"},
		{"credential_provider_config = 'a'\ncredential_provider_bin_dir = '/a'", "credential_provider_config is"},
		{"registry_dir = 'registry'", "registry_dir is"},
		{"registry_dir = '/'", "registry_dir is"},
		{"registry_expiry_hours = 0", "registry_expiry_hours is 0"},
		{"registry_expiry_hours = 9_000_000", "registry_expiry_hours is 9000000"},
		{"registry_expiry_hours = '7d'", "registry_expiry_hours has the wrong type"},
	} {
		got, err := load(t, tc.content)
		if err == nil || !strings.Contains(err.Error(), tc.want) || !strings.Contains(err.Error(), "config.toml: ") {
			t.Errorf("%q: got %v, want the file and %q", tc.content, err, tc.want)
		}
		if got.Runtime != "runc" {
			t.Errorf("%q leaves the runtime %q to serve containers", tc.content, got.Runtime)
		}
	}
}

func TestRepositories(t *testing.T) {
	for key, before := range map[string]string{"registry": "", "registry_mirror": "registry = 'registry.example/a'\n"} {
		for _, good := range []string{
			"", "registry.example/snapshots", "Registry.Example:443/a/b.c/d__e--f", "https://registry.example/a",
			"http://registry:5000/a",
			"localhost/a", "192.0.2.1/a", "[fd00::1]:5000/a",
		} {
			if _, err := load(t, before+key+" = '"+good+"'"); err != nil {
				t.Errorf("%s %q: %v", key, good, err)
			}
		}
		for _, bad := range []string{
			"registry.example", "registry.example/", "team/snapshots", "registry.example/Snapshots", "registry.example/a/",
			"registry.example//a",
			"registry.example/../a", "registry.example/a:latest", "registry.example/a@sha256:00", "registry.example:port/a",
			" registry.example/a",
			"oci://registry.example/a", "me:hunter2@registry.example/a", "https://me:hunter2@registry.example/a",
		} {
			_, err := load(t, before+key+" = '"+bad+"'")
			if err == nil || !strings.Contains(err.Error(), key+" is not a repository") || strings.Contains(err.Error(), "hunter2") {
				t.Errorf("%s %q: got %v", key, bad, err)
			}
		}
	}
}

// Running containers are known only to the runtime that made them.
func TestRuntimeOutlastsOtherMistakes(t *testing.T) {
	for _, mistake := range []string{"typo = 1", "min_free_percent = -1", "store_quota_mib = '5G'", "store_dir = /a", "# caf\xe9"} {
		for _, content := range []string{mistake + "\nruntime = 'crun'\n", "runtime = 'crun'\n" + mistake} {
			if got, err := load(t, content); err == nil || got.Runtime != "crun" {
				t.Errorf("%q: got runtime %q, %v", content, got.Runtime, err)
			}
		}
	}
}
