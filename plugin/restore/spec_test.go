package restore

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

// rulesFor returns the rules about one system call, without their names.
func rulesFor(profile *specs.LinuxSeccomp, name string) (rules []specs.LinuxSyscall) {
	for _, rule := range profile.Syscalls {
		if slices.Contains(rule.Names, name) {
			rule.Names = nil
			rules = append(rules, rule)
		}
	}
	return rules
}

func hidesIOUring(profile *specs.LinuxSeccomp) bool {
	want := []specs.LinuxSyscall{{Action: specs.ActErrno, ErrnoRet: new(uint(unix.ENOSYS))}}
	return reflect.DeepEqual(rulesFor(profile, ioUringSetup), want)
}

// amend runs amendSpec on a config.json, and returns the new spec and the new content.
func amend(t *testing.T, content string, env ...string) (*specs.Spec, string) {
	t.Helper()
	var spec specs.Spec
	if err := json.Unmarshal([]byte(content), &spec); err != nil {
		t.Fatal(err)
	}
	spec.Process.Env = append(spec.Process.Env, env...)
	file := filepath.Join(t.TempDir(), "config.json")
	if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	amended, err := amendSpec(file, &spec, "/ours")
	if err != nil {
		t.Fatal(err)
	}
	written, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	return amended, string(written)
}

func TestHidingIOUringNeverAllowsWhatWasDenied(t *testing.T) {
	denials := []specs.LinuxSeccompAction{specs.ActErrno, specs.ActKillProcess, specs.ActTrap, specs.ActNotify}
	actions := append([]specs.LinuxSeccompAction{specs.ActAllow, specs.ActLog}, denials...)
	for seed := range uint64(1000) {
		random := rand.New(rand.NewPCG(seed, 0))
		before := &specs.LinuxSeccomp{Architectures: []specs.Arch{specs.ArchX86_64}}
		before.DefaultAction = actions[random.IntN(len(actions))]
		for range random.IntN(4) {
			rule := specs.LinuxSyscall{Action: actions[random.IntN(len(actions))]}
			rule.Names = slices.DeleteFunc([]string{"read", ioUringSetup, "mount"}, func(string) bool { return random.IntN(2) == 0 })
			if random.IntN(2) == 0 {
				rule.Args = make([]specs.LinuxSeccompArg, 1)
			}
			before.Syscalls = append(before.Syscalls, rule)
		}
		linux := convert[object](t, specs.Linux{Seccomp: before})
		hideIOUring(linux, before)
		after := convert[specs.Linux](t, linux).Seccomp

		rules := rulesFor(before, ioUringSetup)
		denied := slices.ContainsFunc(rules, func(r specs.LinuxSyscall) bool { return slices.Contains(denials, r.Action) }) ||
			len(rules) == 0 && slices.Contains(denials, before.DefaultAction)
		keeps := func(call string) bool { return reflect.DeepEqual(rulesFor(after, call), rulesFor(before, call)) }
		switch {
		case after.DefaultAction != before.DefaultAction, !slices.Equal(after.Architectures, before.Architectures),
			!keeps("read"), !keeps("mount"):
			t.Fatalf("seed %d: other calls changed from %+v to %+v", seed, before, after)
		case denied && !keeps(ioUringSetup):
			t.Fatalf("seed %d: a denial changed from %+v to %+v", seed, before, after)
		case !denied && !hidesIOUring(after):
			t.Fatalf("seed %d: %+v leaves io_uring", seed, after)
		}
	}
}

// convert takes a value through JSON to another type.
func convert[To, From any](t *testing.T, from From) (to To) {
	t.Helper()
	encoded, err := json.Marshal(from)
	if err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal(encoded, &to); err != nil {
		t.Fatal(err)
	}
	return to
}

func TestAmendSpecOfAnUnconfinedContainer(t *testing.T) {
	spec, _ := amend(t, `{"process":{},"linux":{},"annotations":{"org.criu.config":"/from/the/pod","mine":"kept"}}`)
	if spec.Annotations[criuConfigAnnotation] != "/ours" || spec.Annotations["mine"] != "kept" {
		t.Errorf("annotations = %v", spec.Annotations)
	}
	profile := spec.Linux.Seccomp
	if profile.DefaultAction != specs.ActAllow || len(profile.Architectures) < 2 ||
		len(profile.Syscalls) != 1 || !hidesIOUring(profile) {
		t.Errorf("the profile is %+v", profile)
	}
}

func TestAmendSpecKeepsWhatItDoesNotKnow(t *testing.T) {
	// The keys are sorted, as in the amended file.
	const template = `{%s
		"future": 9007199254740993,
		"linux": {
			"future": {"huge": 123456789012345678901234567890, "none": null},
			"seccomp": {"defaultAction": "SCMP_ACT_ERRNO", "future": [1.50], "syscalls": [
				{"action": "SCMP_ACT_ALLOW", "future": "shared", "names": ["read"%s]},
				%s
				{"action": "SCMP_ACT_ALLOW", "args": [{"future": true, "index": 0, "op": "SCMP_CMP_EQ", "value": 18446744073709551615}],
					"future": "last", "names": ["personality"]}
				%s
			]}
		},
		"process": {"env": ["A=1"%s], "future": [], "user": {"future": 0}}
	}`
	original := fmt.Sprintf(template, "", `, "io_uring_setup"`, `{"action": "SCMP_ACT_LOG", "names": ["io_uring_setup"]},`, "", "")
	want := fmt.Sprintf(template, `"annotations": {"org.criu.config": "/ours"},`, "", "",
		`, {"names": ["io_uring_setup"], "action": "SCMP_ACT_ERRNO", "errnoRet": 38}`, `, "B=2"`)

	_, written := amend(t, original, "B=2")
	compact := func(text string) string { return strings.Join(strings.Fields(text), "") }
	if compact(written) != compact(want) {
		t.Errorf("got  %s\nwant %s", compact(written), compact(want))
	}
}
