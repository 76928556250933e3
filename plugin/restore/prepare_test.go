package restore

import (
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/container/record"
	"github.com/rekindle-dev/rekindle/plugin/container/runc"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/match"
)

func TestContainersThatRuncCannotRestore(t *testing.T) {
	ownPIDs := specs.LinuxNamespace{Type: specs.PIDNamespace}
	check := func(hooks *specs.Hooks, flag string, namespaces ...specs.LinuxNamespace) error {
		c := container{
			call: runc.ParseCall([]string{"create", flag, "id"}),
			Bundle: record.Bundle{Spec: &specs.Spec{
				Process: &specs.Process{}, Hooks: hooks, Linux: &specs.Linux{Namespaces: namespaces},
			}},
		}
		c.result.Facts = gatherFacts(c)
		if obstacle := c.judge(match.Use{}); obstacle != nil {
			return *obstacle
		}
		return nil
	}
	const harmless = "--no-new-keyring"
	if err := check(&specs.Hooks{Poststop: make([]specs.Hook, 1)}, harmless, ownPIDs); err != nil {
		t.Errorf("an ordinary container is refused: %v", err)
	}
	for says, err := range map[string]error{
		"remove hostUsers: false": check(nil, harmless, ownPIDs, specs.LinuxNamespace{Type: specs.UserNamespace}),
		"remove hostPID":          check(nil, harmless),
		"the node's process IDs":  check(nil, harmless, specs.LinuxNamespace{Type: specs.PIDNamespace, Path: "/proc/self/ns/pid"}),
		"poststart":               check(&specs.Hooks{Poststart: make([]specs.Hook, 1)}, harmless, ownPIDs),
		"startContainer":          check(&specs.Hooks{StartContainer: make([]specs.Hook, 1)}, harmless, ownPIDs),
		"--no-pivot":              check(nil, "--no-pivot", ownPIDs),
	} {
		if err == nil || reason.Of(err, reason.RestoreFailed).Reason != reason.Unsupported || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want Unsupported with %q", err, says)
		}
	}
}
