package restore

import (
	"encoding/json"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/internal/disk"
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
	return reflect.DeepEqual(rulesFor(profile, ioUringSetup), []specs.LinuxSyscall{{Action: specs.ActErrno, ErrnoRet: new(uint(unix.ENOSYS))}})
}

func TestWithoutIOUringNeverAllowsWhatWasDenied(t *testing.T) {
	actions := []specs.LinuxSeccompAction{specs.ActAllow, specs.ActLog, specs.ActErrno, specs.ActKillProcess, specs.ActTrap, specs.ActNotify}
	denies := func(action specs.LinuxSeccompAction) bool { return slices.Contains(actions[2:], action) }
	generate := func(seed uint64) *specs.LinuxSeccomp {
		random := rand.New(rand.NewPCG(seed, 0))
		profile := &specs.LinuxSeccomp{DefaultAction: actions[random.IntN(len(actions))], Architectures: []specs.Arch{specs.ArchX86_64}}
		for range random.IntN(4) {
			names := slices.DeleteFunc([]string{"read", ioUringSetup, "mount"}, func(string) bool { return random.IntN(2) == 0 })
			profile.Syscalls = append(profile.Syscalls, specs.LinuxSyscall{
				Names: names, Action: actions[random.IntN(len(actions))], Args: make([]specs.LinuxSeccompArg, random.IntN(2)),
			})
		}
		return profile
	}
	for seed := range uint64(1000) {
		input, before := generate(seed), generate(seed)
		after, rules := withoutIOUring(input), rulesFor(before, ioUringSetup)
		denied := slices.ContainsFunc(rules, func(r specs.LinuxSyscall) bool { return denies(r.Action) }) || (len(rules) == 0 && denies(before.DefaultAction))
		switch {
		case !reflect.DeepEqual(input, before):
			t.Fatalf("seed %d: the input was changed", seed)
		case after.DefaultAction != before.DefaultAction, !slices.Equal(after.Architectures, before.Architectures),
			!reflect.DeepEqual(rulesFor(after, "read"), rulesFor(before, "read")), !reflect.DeepEqual(rulesFor(after, "mount"), rulesFor(before, "mount")):
			t.Fatalf("seed %d: other calls changed from %+v to %+v", seed, before, after)
		case denied && !reflect.DeepEqual(rulesFor(after, ioUringSetup), rules):
			t.Fatalf("seed %d: a denial changed from %+v to %+v", seed, before, after)
		case !denied && !hidesIOUring(after):
			t.Fatalf("seed %d: %+v leaves io_uring", seed, after)
		}
	}
}

func TestAmendSpec(t *testing.T) {
	const original = `{"future":9007199254740993,"process":{"cwd":"/","future":[1]},"linux":{"future":{"a":true}},
		"annotations":{"org.criu.config":"/from/the/pod","mine":"kept"}}`
	file := filepath.Join(t.TempDir(), "config.json")
	var spec specs.Spec
	if err := errors.Join(json.Unmarshal([]byte(original), &spec), os.WriteFile(file, []byte(original), 0o600), amendSpec(file, &spec, "/ours")); err != nil {
		t.Fatal(err)
	}
	if spec.Annotations[criuConfigAnnotation] != "/ours" || spec.Annotations["mine"] != "kept" {
		t.Errorf("annotations = %v", spec.Annotations)
	}
	if profile := spec.Linux.Seccomp; profile.DefaultAction != specs.ActAllow || len(profile.Syscalls) != 1 || !hidesIOUring(profile) {
		t.Errorf("an unconfined container gets %+v", profile)
	}
	if written, err := disk.Read[specs.Spec](file); err != nil || !reflect.DeepEqual(written, spec) {
		t.Errorf("the file has %+v, %v; the spec is %+v", written, err, spec)
	}
	written, _ := os.ReadFile(file)
	for _, field := range []string{`"future":9007199254740993`, `"future":[1]`, `"future":{"a":true}`} {
		if !strings.Contains(string(written), field) {
			t.Errorf("%s is gone from %s", field, written)
		}
	}
}
