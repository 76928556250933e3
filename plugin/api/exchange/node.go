package exchange

import (
	"cmp"
	"encoding/json"
	"runtime/debug"
	"slices"
)

// The annotations on a Node.
const (
	// InfoKey is the key of the NodeInfo, which the node writes.
	InfoKey = "node.rekindle.dev/info"
	// CheckedKey is "true" once the node's checks have passed. Unlike ReadyLabel, no node pool gives it to a new Node.
	CheckedKey = "node.rekindle.dev/checked"
	// LifecyclesKey is the key of the Lifecycles, which the controller writes.
	LifecyclesKey = "controller.rekindle.dev/lifecycles"
	// RemovalPrefix and a request's ID make a key that orders the node to remove that request's
	// snapshots. The value is their namespace. The node takes the order off once it is carried out.
	RemovalPrefix = "remove.rekindle.dev/"
)

// ReadyLabel is "true" on a Node whose checks have passed. The chart's RuntimeClass selects it.
const ReadyLabel = "rekindle.dev/ready"

// NodeInfo says what a node's release can do.
type NodeInfo struct {
	Version  string   `json:"version"`
	Features []string `json:"features"`
	// DefaultRuntime is set where pods need no RuntimeClass.
	DefaultRuntime bool `json:"defaultRuntime,omitempty"`
	// Sandboxed is set where such pods run in a sandbox, which Rekindle's handler would take them out of.
	Sandboxed bool `json:"sandboxed,omitempty"`
	// Sharing is set on a node that has a registry.
	Sharing bool `json:"sharing,omitempty"`
}

// version is set by the linker for a bundle.
var version string

// ThisRelease describes the running program.
func ThisRelease() NodeInfo {
	var module string
	if build, ok := debug.ReadBuildInfo(); ok {
		module = build.Main.Version
	}
	return NodeInfo{Version: cmp.Or(version, module, "unknown"), Features: allFeatures()}
}

// Info reports false for a Node on which rekindled has never run.
func Info(annotations map[string]string) (NodeInfo, bool) {
	return decode[NodeInfo](annotations[InfoKey])
}

// Lacks returns those of the needed features that the node does not have.
func (n NodeInfo) Lacks(needed []string) []string {
	return slices.DeleteFunc(slices.Clone(needed), func(feature string) bool { return slices.Contains(n.Features, feature) })
}

// Lifecycles holds the spec of each ClusterLifecycle by its name.
type Lifecycles map[string]json.RawMessage

// PublishedLifecycles returns the lifecycles on a Node.
func PublishedLifecycles(annotations map[string]string) Lifecycles {
	lifecycles, _ := decode[Lifecycles](annotations[LifecyclesKey])
	return lifecycles
}

// Removals returns the namespace of each request whose snapshots a Node is to remove.
func Removals(annotations map[string]string) (namespaces map[string]string) {
	return under(RemovalPrefix, annotations)
}
