package restore

import (
	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/rekindle-dev/rekindle/plugin/container/kernel"
	"github.com/rekindle-dev/rekindle/plugin/container/network"
)

// watchNetwork has the kernel record the traffic of a container that starts cold, and may be captured unasked.
// Without the record of a watch, the daemon takes that traffic to be unknown.
func (c *creation) watchNetwork() {
	_ = survive(func() error {
		namespace, _ := kernel.NamespaceOf(c.Spec, specs.NetworkNamespace)
		return network.Begin(string(c.dir), string(namespace), c.call.ID)
	})
}
