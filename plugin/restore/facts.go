package restore

import (
	"os"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/rekindle-dev/rekindle/plugin/snapshot"
)

// facts adds to the daemon's what only the final spec and the shim's call show.
func (c *creation) facts() snapshot.Facts {
	facts := c.plan.Facts
	facts.UserNamespace = hasNamespace(c.Spec, specs.UserNamespace)
	facts.HostPID = !hasNamespace(c.Spec, specs.PIDNamespace) || onNode(c.Spec, specs.PIDNamespace)
	facts.Hostname, _, _ = hostnames(c.Spec) // without it, HOSTNAME is compared like any variable
	facts.Stdin = facts.Stdin || isPipe(os.Stdin)
	if hooks := c.Spec.Hooks; hooks != nil {
		facts.CreateHooks = len(hooks.CreateContainer)+len(hooks.StartContainer) > 0
	}
	if !c.call.Restorable() {
		facts.RuncFlags = c.call.Other
	}
	return facts
}
