// Package snapshot asks the cluster for snapshots, and waits for them.
package snapshot

import (
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/v1alpha1"
)

// Stored is one container's snapshot on a node. Its fields are part of the commands' JSON.
type Stored struct {
	ID        string `json:"id"`
	Name      string `json:"name"`
	Container string `json:"container"`
	Node      string `json:"node"`
	Bytes     int64  `json:"bytes"`
	// Registry is where it stands with the registry, if its node has one.
	Registry reason.Reason `json:"registry,omitempty"`
}

// On places a snapshot that a node has reported.
func On(node string, s exchange.Snapshot) Stored {
	return Stored{ID: s.ID, Name: s.Name, Container: s.Container, Node: node, Bytes: s.Bytes, Registry: s.Registry}
}

// Of lists the snapshots of a PodSnapshot.
func Of(s *v1alpha1.PodSnapshot) (stored []Stored) {
	shared := ptr.Deref(meta.FindStatusCondition(s.Status.Conditions, v1alpha1.Shared), metav1.Condition{})
	for _, c := range s.Status.Containers {
		stored = append(stored, Stored{
			ID: c.SnapshotID, Name: s.Name, Container: c.Name, Node: s.Status.Node,
			Bytes: c.SizeBytes, Registry: reason.Reason(shared.Reason),
		})
	}
	return stored
}
