package exchange

import "github.com/rekindle-dev/rekindle/plugin/api/reason"

// The annotations on a Node that has a registry.
const (
	// PushesKey is the key of the Pushes, which the node writes.
	PushesKey = "node.rekindle.dev/pushes"
	// UnsharePrefix is like RemovalPrefix, for the copies in the registry.
	UnsharePrefix = "unshare.rekindle.dev/"
	// PrefetchPrefix and an ID make the key of a Prefetch. The node takes one off once it has the snapshots.
	PrefetchPrefix = "prefetch.rekindle.dev/"
)

// Pushes holds the latest of a node's PodSnapshots whose push has been tried, by the snapshot's ID.
// The value says why it has failed, and is empty for one that has not.
type Pushes map[string]string

// PublishedPushes returns the pushes on a Node.
func PublishedPushes(annotations map[string]string) Pushes {
	pushes, _ := decode[Pushes](annotations[PushesKey])
	return pushes
}

// Unshares returns the namespace of each PodSnapshot that a Node is to delete from the registry, by its UID.
func Unshares(annotations map[string]string) (namespaces map[string]string) {
	return under(UnsharePrefix, annotations)
}

// Want describes snapshots by a name, or else by hints.
type Want struct {
	Namespace string   `json:"namespace"`
	Name      string   `json:"name,omitempty"`
	Hints     []string `json:"hints,omitempty"`
	// Containers is empty if they are not known.
	Containers []string `json:"containers,omitempty"`
}

// Prefetch orders a node to fetch snapshots before any pod needs them.
type Prefetch struct {
	Want
	// Failure is the node's answer, if it cannot.
	Failure *reason.Outcome `json:"failure,omitempty"`
}

// Prefetches returns those on a Node, by their IDs.
func Prefetches(annotations map[string]string) map[string]Prefetch {
	orders := map[string]Prefetch{}
	for id, text := range under(PrefetchPrefix, annotations) {
		if order, ok := decode[Prefetch](text); ok {
			orders[id] = order
		}
	}
	return orders
}
