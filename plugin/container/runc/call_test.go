package runc

import (
	"reflect"
	"strings"
	"testing"
)

// The lines are those that go-runc builds for containerd's shim.
const shimGlobals = "--root /run/runc/k8s.io --log /b/log.json --log-format json "

func TestParseCall(t *testing.T) {
	root := []string{"--root", "/run/runc/k8s.io"}
	for _, tc := range []struct {
		line string
		want Call
	}{
		{shimGlobals + "create --bundle /b --pid-file /b/init.pid c1",
			Call{Command: "create", ID: "c1", Globals: root, Log: "/b/log.json", Bundle: "/b", PIDFile: "/b/init.pid"}},
		{"--root /r --debug --log /l --log-format json --systemd-cgroup --rootless=false " +
			"create --bundle /b --console-socket /s --no-pivot c1",
			Call{
				Command: "create", ID: "c1", Globals: []string{"--root", "/r", "--debug", "--systemd-cgroup", "--rootless=false"},
				Log: "/l", Bundle: "/b", ConsoleSocket: "/s", Other: []string{"--no-pivot"},
			}},
		{"--root=/r --log=/l --log-format=text create --bundle=/b=c start",
			Call{Command: "create", ID: "start", Globals: []string{"--root=/r"}, Bundle: "/b=c"}},
		{shimGlobals + "start c1", Call{Command: "start", ID: "c1", Globals: root, Log: "/b/log.json"}},
		{"delete --force c1", Call{Command: "delete", ID: "c1", Other: []string{"--force"}}},
		{"kill c1 15", Call{Command: "kill", ID: "c1", Other: []string{"15"}}},
		{"kill --all c1 9", Call{Command: "kill", ID: "c1", Other: []string{"--all", "9"}}},
		{"kill --all c1", Call{Command: "kill", ID: "c1", Other: []string{"--all"}}},
		{"ps --format json c1", Call{Command: "ps", ID: "c1", Other: []string{"--format", "json"}}},
		{"update --resources=- c1", Call{Command: "update", ID: "c1", Other: []string{"--resources=-"}}},
		{"list --format=json", Call{}},
		{"create --help", Call{}},
		{"features", Call{}},
		{"--version", Call{Globals: []string{"--version"}}},
		{"--root", Call{Globals: []string{"--root"}}},
		{"", Call{}},
	} {
		if got := ParseCall(strings.Fields(tc.line)); !reflect.DeepEqual(got, tc.want) {
			t.Errorf("%s:\n got %+v\nwant %+v", tc.line, got, tc.want)
		}
	}
}

func TestRestorable(t *testing.T) {
	for flags, want := range map[string]bool{
		"": true, "--no-new-keyring": true, "--console-socket /s": true,
		"--no-pivot": false, "--preserve-fds 1": false, "--pidfd-socket /s": false,
	} {
		line := shimGlobals + "create --bundle /b --pid-file /b/init.pid " + flags + " c1"
		if got := ParseCall(strings.Fields(line)).Restorable(); got != want {
			t.Errorf("with %q: got %v", flags, got)
		}
	}
}
