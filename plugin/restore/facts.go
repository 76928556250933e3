package restore

import (
	"os"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/rekindle-dev/rekindle/plugin/container/kernel"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
)

// facts adds to the daemon's what only the final spec and the shim's call show.
func (c *creation) facts() snapshot.Facts {
	facts := c.plan.Facts
	_, facts.UserNamespace = kernel.NamespaceOf(c.Spec, specs.UserNamespace)
	facts.HostPID = kernel.SharesNodePIDs(c.Spec)
	names, _ := kernel.HostNamesOf(c.Spec) // without it, HOSTNAME is compared like any variable
	facts.Hostname = names.Host
	facts.Stdin = facts.Stdin || isPipe(os.Stdin)
	if hooks := c.Spec.Hooks; hooks != nil {
		facts.CreateHooks = len(hooks.CreateContainer)+len(hooks.StartContainer) > 0
	}
	if !c.call.Restorable() {
		facts.RuncFlags = c.call.Other
	}
	return facts
}
