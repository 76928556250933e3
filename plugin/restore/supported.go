package restore

import (
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/rekindle-dev/rekindle/plugin/reason"
)

// checkSupported refuses the containers that `runc restore` would not bring back as `runc create` makes them.
func (c *creation) checkSupported() error {
	has := func(kind specs.LinuxNamespaceType) bool {
		return slices.ContainsFunc(c.Spec.Linux.Namespaces, func(ns specs.LinuxNamespace) bool { return ns.Type == kind })
	}
	switch hooks := c.Spec.Hooks; {
	case has(specs.UserNamespace):
		return reason.Unsupported.Because("the pod has a user namespace, which runc cannot restore into; remove hostUsers: false")
	case !has(specs.PIDNamespace) || onNode(c.Spec, specs.PIDNamespace):
		return reason.Unsupported.Because("the pod shares the node's process IDs, which a clone could not get back; remove hostPID")
	case hooks != nil && len(hooks.CreateContainer)+len(hooks.StartContainer) > 0:
		return reason.Unsupported.Because("the container has OCI hooks that a restore would not run, as GPUs and other CDI devices do; remove the device")
	case !c.call.Restorable():
		return reason.Unsupported.Because("the runtime handler passes %s, which a restore cannot honour; remove that option from containerd's config", strings.Join(c.call.Other, " "))
	}
	return nil
}
