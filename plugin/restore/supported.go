package restore

import (
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/rekindle-dev/rekindle/plugin/reason"
)

// checkSupported refuses the containers that `runc restore` would not bring back as `runc create` makes them.
func (c *creation) checkSupported() error {
	switch hooks := c.Spec.Hooks; {
	case hasNamespace(c.Spec, specs.UserNamespace):
		return reason.Unsupported.Because("the pod has a user namespace, which runc cannot restore into; remove hostUsers: false")
	case !hasNamespace(c.Spec, specs.PIDNamespace) || onNode(c.Spec, specs.PIDNamespace):
		return reason.Unsupported.Because("the pod shares the node's process IDs, which a clone could not get back; remove hostPID")
	case hooks != nil && len(hooks.CreateContainer)+len(hooks.StartContainer) > 0:
		return reason.Unsupported.Because("the container has OCI hooks that a restore would not run, as GPUs and other CDI devices do; remove the device")
	case !c.call.Restorable():
		return reason.Unsupported.Because("the runtime handler passes %s, which a restore cannot honour; remove that option from containerd's config", strings.Join(c.call.Other, " "))
	}
	return nil
}
