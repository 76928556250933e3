package fingerprint

import (
	"encoding/json"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/rekindle-dev/rekindle/hooks"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/container/mounts"
)

func automatic() Scope { return Scope{Automatic: true, PerPodEnv: []string{"POD_NAME"}} }

// compare returns what a change makes differ, and checks that the key agrees and that no value shows.
func compare(t *testing.T, scope Scope, change func(*fixture)) Differences {
	t.Helper()
	before, _ := newFixture(t).compute()
	f := newFixture(t)
	change(f)
	after, perPod := f.compute()
	differences := after.Differences(before, scope)
	if reverse := before.Differences(after, scope); !slices.Equal(differences, reverse) {
		t.Errorf("one way %q differ, and the other way %q", differences, reverse)
	}
	if same := before.Key(scope) == after.Key(scope); same != (len(differences) == 0) {
		t.Errorf("equal keys: %v, with the differences %q", same, differences)
	}
	stored, err := json.Marshal(after)
	f.check(err)
	if shown := string(stored) + differences.String() + strings.Join(perPod, " "); strings.Contains(shown, secret) {
		t.Errorf("a value shows in %s", shown)
	}
	return differences
}

type partChange struct {
	part   string
	change func(*fixture)
}

func TestEachChangeIsNamed(t *testing.T) {
	for _, tc := range []partChange{
		{"namespace", func(f *fixture) { f.Pod.Namespace = secret }},
		{"service account", func(f *fixture) { f.Pod.Declared, f.Pod.ServiceAccount = true, secret }},
		{"image", func(f *fixture) { f.ImageDigest = secret }},
		{"command", func(f *fixture) { f.Spec.Process.Args[1] = secret }},
		{"command", func(f *fixture) { f.Spec.Process.Args = []string{"python3 app.py"} }},
		{"working directory", func(f *fixture) { f.Spec.Process.Cwd = secret }},
		{"terminal", func(f *fixture) { f.Spec.Process.Terminal = true }},
		{"stdin", func(f *fixture) { f.Stdin = true }},
		{"user", func(f *fixture) { f.Spec.Process.User.UID = 0 }},
		{"user", func(f *fixture) { f.Spec.Process.User.GID = 0 }},
		{"group list", func(f *fixture) { f.Spec.Process.User.AdditionalGids[1] = 0 }},
		{"capability set", func(f *fixture) { f.Spec.Process.Capabilities.Ambient = []string{"CAP_KILL"} }},
		{"capability set", func(f *fixture) { f.Spec.Process.Capabilities = nil }},
		{"no-new-privileges", func(f *fixture) { f.Spec.Process.NoNewPrivileges = true }},
		{"rlimit list", func(f *fixture) { f.Spec.Process.Rlimits[0].Soft-- }},
		{"AppArmor profile", func(f *fixture) { f.Spec.Process.ApparmorProfile = secret }},
		{"SELinux label", func(f *fixture) { f.Spec.Process.SelinuxLabel = "system_u:system_r:spc_t:s0:c1,c2" }},
		{"scheduling policy", func(f *fixture) { f.Spec.Process.Scheduler = &specs.Scheduler{Nice: 5} }},
		{"seccomp profile", func(f *fixture) { f.Spec.Linux.Seccomp = nil }},
		{"read-only root", func(f *fixture) { f.Spec.Root.Readonly = true }},
		{"masked path list", func(f *fixture) { f.Spec.Linux.MaskedPaths = []string{"/proc/kcore"} }},
		{"sysctl list", func(f *fixture) { f.PodSysctls = map[string]string{"net.core.somaxconn": "1"} }},
		{"device list", func(f *fixture) { f.Spec.Linux.Devices = []specs.LinuxDevice{{Path: "/dev/fuse"}} }},
		{"device access", func(f *fixture) { f.Spec.Linux.Resources.Devices = []specs.LinuxDeviceCgroup{{Allow: true}} }},
		{"OCI hook list", func(f *fixture) { f.Spec.Hooks = &specs.Hooks{Poststart: []specs.Hook{{Path: secret}}} }},
		{"sharing of the network namespace", func(f *fixture) { f.Spec.Linux.Namespaces[1].Path = "/proc/self/ns/net" }},
		{"sharing of the pid namespace", func(f *fixture) { f.Spec.Linux.Namespaces[0].Path = f.t.TempDir() }},
		{"sharing of the pid namespace", func(f *fixture) { f.Spec.Linux.Namespaces = f.Spec.Linux.Namespaces[1:] }},
		{"runtime configuration", func(f *fixture) { f.Spec.Linux.Personality = &specs.LinuxPersonality{Domain: specs.PerLinux32} }},
		{"memory limit", func(f *fixture) { f.Spec.Linux.Resources.Memory = nil }},
		{"CPU limit", func(f *fixture) { *f.Spec.Linux.Resources.CPU.Quota *= 2 }},
		{"process limit", func(f *fixture) { f.Spec.Linux.Resources.Pids = &specs.LinuxPids{Limit: new(int64(9))} }},
		{"huge page limit", func(f *fixture) {
			f.Spec.Linux.Resources.HugepageLimits = []specs.LinuxHugepageLimit{{Pagesize: "2MB", Limit: 2 << 20}}
		}},
		{"number of CPUs", func(f *fixture) { f.Spec.Linux.Resources.CPU.Cpus = "0-1,5" }},
		{"number of CPUs", func(f *fixture) { f.Spec.Linux.Resources.CPU.Cpus = "" }},
		{"architecture", func(f *fixture) { f.Node.Architecture = "arm64" }},
		{"page size", func(f *fixture) { f.Node.PageSize = 65536 }},
		{"cgroup version", func(f *fixture) { f.Node.CgroupVersion = 1 }},
		{"env LOG_LEVEL", func(f *fixture) { f.env("LOG_LEVEL=" + secret) }},
		{"env EMPTY", func(f *fixture) { f.env("EMPTY=") }},
		{"env SNAPSHOT_CONTROL_DIR", func(f *fixture) { f.env("SNAPSHOT_CONTROL_DIR=/mine") }},
		{"mount /cache", func(f *fixture) { f.mount("/cache").Options[1] = "rw" }},
		{"mount /cache", func(f *fixture) { f.mount("/cache").Kind = mounts.Virtual }},
		{"source of mount /model", func(f *fixture) { f.mount("/model").Origin = secret }},
		{"content of /config", func(f *fixture) { f.project("/config", "key", secret+"!") }},
		{"content of /config", func(f *fixture) { f.project("/config", "other-key", secret) }},
		{"content of /config", func(f *fixture) { f.check(os.Chmod(f.mount("/config").Source+"/key", 0o700)) }},
		{"content of /app.ini", func(f *fixture) { f.write("/app.ini", secret) }},
		{"content of /etc/hosts", func(f *fixture) { f.write("/etc/hosts", "127.0.0.1\tlocalhost\n10.0.0.12\t"+secret+"\n") }},
		{"content of /etc/resolv.conf", func(f *fixture) { f.write("/etc/resolv.conf", "search "+secret) }},
		{"content of " + tokenDir, func(f *fixture) { f.project(tokenDir, "token", jwt("web", "vault", podUID, 1)) }},
	} {
		t.Run(tc.part, func(t *testing.T) {
			if got := compare(t, Scope{}, tc.change); !slices.Equal(got, []string{tc.part}) {
				t.Errorf("differences = %q", got)
			}
		})
	}
}

func TestPartsOfAutomaticSnapshotsOnly(t *testing.T) {
	for _, tc := range []partChange{
		{"container name", func(f *fixture) { f.Container = "other" }},
		{settings.AnnotationContainers, func(f *fixture) { f.Settings.Memory = settings.MemoryCopy }},
		{settings.AnnotationRevision, func(f *fixture) { f.Request.Revision = secret }},
		{"kubectl.kubernetes.io/restartedAt", func(f *fixture) { f.Request.RestartedAt = secret }},
		{"source of mount /data", func(f *fixture) { f.mount("/data").Origin = secret }},
	} {
		if got := compare(t, automatic(), tc.change); !slices.Equal(got, []string{tc.part}) {
			t.Errorf("%s: automatically, differences = %q", tc.part, got)
		}
		if got := compare(t, Scope{}, tc.change); len(got) > 0 {
			t.Errorf("%s: by name, differences = %q", tc.part, got)
		}
	}
}

func TestWhatIsLeftOut(t *testing.T) {
	for name, change := range map[string]func(*fixture){
		// Each fixture has other sources, and other names for the directories behind its data links.
		"mount sources":     func(*fixture) {},
		"HOSTNAME":          func(f *fixture) { f.env("HOSTNAME=other") },
		"perPodEnv":         func(f *fixture) { f.env("POD_NAME=other") },
		"env order":         func(f *fixture) { slices.Reverse(f.Spec.Process.Env) },
		"capability order":  func(f *fixture) { slices.Reverse(f.Spec.Process.Capabilities.Bounding) },
		"SELinux level":     func(f *fixture) { f.Spec.Process.SelinuxLabel = "system_u:system_r:container_t:s0:c7,c9" },
		"mount label":       func(f *fixture) { f.Spec.Linux.MountLabel = "system_u:object_r:container_file_t:s0:c7" },
		"mount context":     func(f *fixture) { f.mount("/cache").Options = []string{"ro", "rbind", `context="s0:c7"`} },
		"CPU shares":        func(f *fixture) { *f.Spec.Linux.Resources.CPU.Shares = 2 },
		"which CPUs":        func(f *fixture) { f.Spec.Linux.Resources.CPU.Cpus = "3,7" },
		"OOM score":         func(f *fixture) { f.Spec.Process.OOMScoreAdj = new(999) },
		"cgroup":            func(f *fixture) { f.Spec.Linux.CgroupsPath = "/other" },
		"token rotation":    func(f *fixture) { f.project(tokenDir, "token", jwt("web", "api", podUID, 2)) },
		"the API's account": func(f *fixture) { f.Pod.Declared, f.Pod.ServiceAccount = true, "web" },
		"no huge pages": func(f *fixture) {
			f.Spec.Linux.Resources.HugepageLimits = []specs.LinuxHugepageLimit{{Pagesize: "2MB"}}
		},
		"another replica": func(f *fixture) {
			f.Pod.Name, f.Pod.UID, f.Pod.IPs = "web-2", "uid-2", []netip.Addr{netip.MustParseAddr("10.0.0.2")}
			f.write("/etc/hosts", "127.0.0.1\tlocalhost\n10.0.0.2\tweb-2\n")
			f.write("/etc/hostname", "web-2")
			f.project(tokenDir, "token", jwt("web", "api", "uid-2", 2))
		},
	} {
		if got := compare(t, automatic(), change); len(got) > 0 {
			t.Errorf("%s: differences = %q", name, got)
		}
	}

	dynamo := func(f *fixture) {
		f.Settings.Probe = &hooks.Probe{File: &hooks.File{Path: settings.ControlDir + "/ready-for-snapshot"}}
		f.env("SNAPSHOT_CONTROL_DIR="+settings.ControlDir, "DYN_SNAPSHOT_CONTROL_DIR="+settings.ControlDir)
	}
	if got := compare(t, Scope{}, dynamo); len(got) > 0 {
		t.Errorf("Rekindle's own variables: differences = %q", got)
	}
}

func TestTokenNamesTheServiceAccount(t *testing.T) {
	got := compare(t, Scope{}, func(f *fixture) { f.project(tokenDir, "token", jwt(secret, "api", podUID, 1)) })
	if !slices.Contains(got, "service account") {
		t.Errorf("differences = %q", got)
	}
}

func TestServiceLinks(t *testing.T) {
	db := serviceLinks("DB", "SQL", "10.96.0.7:5432")
	for _, tc := range []struct {
		name       string
		env, stays []string
	}{
		{"a family", db, nil},
		{"IPv6", serviceLinks("DB", "SQL", "[fd00::7]:5432"), nil},
		{"a port named service-port", serviceLinks("DB", "SERVICE_PORT", "10.96.0.7:5432"), nil},
		{"a Service named db-service-port", serviceLinks("DB_SERVICE_PORT", "SQL", "10.96.0.7:5432"), nil},
		{
			"the user's own", []string{"DB_PORT=5432", "DB_SERVICE_HOST=db", "DB_SERVICE_PORT=5432"},
			[]string{"DB_PORT", "DB_SERVICE_HOST", "DB_SERVICE_PORT"},
		},
		{
			"the user's over a family", slices.Concat(db, []string{"DB_PORT=5432", "DB_SERVICE_HOST=replica"}),
			[]string{"DB_PORT", "DB_SERVICE_HOST"},
		},
		{
			"Docker's links, written out", db[4:],
			[]string{"DB_PORT_5432_TCP", "DB_PORT_5432_TCP_ADDR", "DB_PORT_5432_TCP_PORT", "DB_PORT_5432_TCP_PROTO"},
		},
	} {
		var want []string
		for _, name := range tc.stays {
			want = append(want, Env(name).String())
		}
		if got := compare(t, automatic(), func(f *fixture) { f.env(tc.env...) }); !slices.Equal(got, want) {
			t.Errorf("%s: differences = %q, want %q", tc.name, []string(got), want)
		}
	}
}

func TestPerPodValues(t *testing.T) {
	for _, tc := range []struct {
		name   string
		change func(*fixture)
		want   string
	}{
		{"hostname and token", func(*fixture) {}, ""},
		{"UID", func(f *fixture) { f.env("X=/tmp/" + podUID) }, "env X"},
		{"argument", func(f *fixture) { f.Spec.Process.Args[1] = "--id=" + podUID }, "command"},
		{"downward volume", func(f *fixture) { f.project("/config", "uid", podUID) }, "content of /config"},
		{
			"all annotations", func(f *fixture) { f.project("/config", "all", `kubernetes.io/config.seen="2026"`) },
			"content of /config",
		},
		{
			"declared", func(f *fixture) { f.Pod.Declared, f.Pod.Derived = true, []ID{Env("LOG_LEVEL"), Env("HOSTNAME")} },
			"env LOG_LEVEL",
		},
		{"the name, which only the spec can show to be derived", func(f *fixture) { f.env("X=" + podName) }, ""},
		{"in perPodEnv", func(f *fixture) { f.env("POD_NAME=" + podUID) }, ""},
	} {
		f := newFixture(t)
		tc.change(f)
		if _, got := f.compute(); strings.Join(got, ", ") != tc.want {
			t.Errorf("%s: per pod = %q, want %q", tc.name, got, tc.want)
		}
	}
}

func TestChangedContent(t *testing.T) {
	f := newFixture(t)
	atCreate, _ := f.compute()
	f.project(tokenDir, "token", jwt("web", "api", podUID, 2))
	f.project("/config", "key", "new")
	if got, err := atCreate.ChangedContent(f.Mounts, f.Pod); err != nil || got.String() != "content of /config differs" {
		t.Errorf("ChangedContent() = %v, %v", got, err)
	}
}

func TestWhatCannotBeReadIsAnError(t *testing.T) {
	for name, change := range map[string]func(*fixture){
		"volume":    func(f *fixture) { f.check(os.RemoveAll(f.mount("/config").Source)) },
		"hosts":     func(f *fixture) { f.check(os.Remove(f.mount("/etc/hosts").Source)) },
		"namespace": func(f *fixture) { f.Spec.Linux.Namespaces[1].Path = f.t.TempDir() + "/gone" },
		"cpuset":    func(f *fixture) { f.Spec.Linux.Resources.CPU.Cpus = "0-" },
	} {
		f := newFixture(t)
		change(f)
		if _, _, err := Compute(f.Input); err == nil {
			t.Errorf("%s: no error", name)
		}
	}
}

func TestLongListsAreCutShort(t *testing.T) {
	const want = "a differs, b differs, c differs, d differs, e differs, and 2 more"
	if got := Differences(strings.Split("abcdefg", "")).String(); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
