package v1alpha1

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// RevocationLease is how long a node may go by a list of a namespace's revocations, from when it asked for that.
// So this long after a revocation is made, no node plans to restore its snapshot, whether or not that node can be reached.
const RevocationLease = 2 * time.Second

// SnapshotRevocation ends the snapshot whose ID is its name. No node restores that any more, and each removes its copy.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:categories=rekindle
// +kubebuilder:validation:XValidation:rule="self.metadata.name.matches('^[0-9a-f]{16}$')",message="name it by a snapshot's whole ID"
type SnapshotRevocation struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`
}

// SnapshotRevocationList is a list of SnapshotRevocations.
//
// +kubebuilder:object:root=true
type SnapshotRevocationList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []SnapshotRevocation `json:"items"`
}
