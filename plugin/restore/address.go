package restore

import (
	"github.com/rekindle-dev/rekindle/criu/edit"
	"github.com/rekindle-dev/rekindle/plugin/container/kernel"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// ownAddress gives a clone its pod's IP addresses and hostname. The sandbox has them already, and the
// clone joins its namespaces. criu/edit/addresses.go moves the dump's sockets from the source's addresses to these.
func ownAddress(c container, snap store.Snapshot) edit.Destination {
	to := edit.Destination{
		Hostname:      c.names.Host,
		Domainname:    c.names.Domain,
		OldAddrs:      snap.PodIPs,
		NewAddrs:      c.plan.Pod.IPs,
		SharedNetwork: c.plan.Pod.HostNetwork,
	}
	if !to.SharedNetwork {
		to.LinkLocal = kernel.SandboxOf(c.Spec).LinkLocalAddr()
	}
	return to
}
