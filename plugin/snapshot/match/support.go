package match

import (
	"slices"
	"strings"

	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
)

// Unsupported returns the obstacles that the facts alone show, and that no setting can lift.
func Unsupported(facts snapshot.Facts) Obstacles {
	c := Container{Facts: facts}
	var none snapshot.Evidence
	return Obstacles{List: slices.Concat(judgeSupport(c, none), judgeConfinement(c, none), judgeReservedPaths(c, none))}
}

// judgeSupport refuses the containers that `runc restore` would not bring back as `runc create` makes them.
func judgeSupport(c Container, _ snapshot.Evidence) []Obstacle {
	var found []Obstacle
	refuse := func(format string, args ...any) {
		found = append(found, obstacle(reason.Unsupported, format, args...))
	}
	if c.UserNamespace {
		refuse("the pod has a user namespace, which runc cannot restore into; remove hostUsers: false")
	}
	if c.HostPID {
		refuse("the pod shares the node's process IDs, which a clone could not get back; remove hostPID")
	}
	if c.InjectedGPU {
		refuse("the container gets its GPU by legacy injection, which a restore would leave out; " +
			"turn CDI on, with deviceListStrategy: cdi-cri in NVIDIA's device plugin, or cdi.enabled in its GPU Operator")
	}
	if len(c.UnrunHooks) > 0 {
		refuse("the container has OCI hooks that a restore would not run as a cold start does: %s; "+
			"remove them from the device's CDI spec, or from containerd's base spec", strings.Join(c.UnrunHooks, ", "))
	}
	if len(c.RuncFlags) > 0 {
		refuse("the runtime handler passes %s, which a restore cannot honour; remove that option from containerd's config",
			strings.Join(c.RuncFlags, " "))
	}
	return found
}
