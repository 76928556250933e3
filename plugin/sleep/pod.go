// Package sleep tells whether a pod is idle, and keeps it asleep until it is needed.
//
// The daemon decides when a pod sleeps. For each sleep it starts a sleeper, which needs no other program from then on.
package sleep

import (
	"net/netip"
	"slices"

	"github.com/rekindle-dev/rekindle/plugin/container/kernel"
	"github.com/rekindle-dev/rekindle/plugin/container/network"
	"github.com/rekindle-dev/rekindle/plugin/container/record"
)

// A Pod is what must be known of one that may sleep.
type Pod struct {
	// Network is the path of its network namespace.
	Network    string          `json:"network"`
	Containers []Container     `json:"containers"`
	Probes     []Probe         `json:"probes,omitempty"`
	Kubelet    network.Kubelet `json:"kubelet"`
	// IgnoredPeers and IgnoredPorts are those that do not keep it awake.
	IgnoredPeers []netip.Prefix `json:"ignoredPeers,omitempty"`
	IgnoredPorts []uint16       `json:"ignoredPorts,omitempty"`
}

// A Container is one that runs.
type Container struct {
	Name    string        `json:"name"`
	ID      string        `json:"id"`
	PID     int           `json:"pid"`
	Cgroup  kernel.Cgroup `json:"cgroup"`
	Records record.Dir    `json:"records"`
	// Commands are those of its exec probes, and ProbeSeconds is the longest of their timeouts.
	Commands     []Command `json:"commands,omitempty"`
	ProbeSeconds int32     `json:"probeSeconds,omitempty"`
}

// A Command is that of an exec probe, with what it printed when it last passed.
type Command struct {
	Args   []string `json:"args"`
	Output []byte   `json:"output,omitempty"`
}

// A Probe is one that connects to the pod. With no URI and no Service, it does no more than that.
type Probe struct {
	Port uint16 `json:"port"`
	URI  string `json:"uri,omitempty"`
	// UserAgent is set if the probe has one of its own.
	UserAgent *string `json:"userAgent,omitempty"`
	// Service is set for gRPC.
	Service *string `json:"service,omitempty"`
}

// ProbedPorts lists the ports that kubelet connects to.
func (p Pod) ProbedPorts() (ports []uint16) {
	for _, probe := range p.Probes {
		ports = append(ports, probe.Port)
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}

func (p Pod) isProbed(port uint16) bool {
	return slices.ContainsFunc(p.Probes, func(probe Probe) bool { return probe.Port == port })
}

func (p Pod) pids() (pids []int) {
	for _, c := range p.Containers {
		pids = append(pids, c.Cgroup.AllPIDs()...)
	}
	return pids
}

// ignores takes the pod's own port, or zero for a contact that the pod has made.
func (p Pod) ignores(peer netip.Addr, port uint16) bool {
	has := func(peers netip.Prefix) bool { return peers.Contains(peer) }
	return slices.Contains(p.IgnoredPorts, port) || slices.ContainsFunc(p.IgnoredPeers, has)
}
