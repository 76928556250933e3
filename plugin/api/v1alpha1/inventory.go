package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// RegistryInventory is the name of the inventory that stands for the registry. The node that sweeps it writes that one.
const RegistryInventory = "registry.rekindle.dev"

// SnapshotInventory lists a namespace's snapshots on one node. It has the node's name, and only that node writes it.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:categories=rekindle
type SnapshotInventory struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Snapshots are the newest first.
	// +kubebuilder:validation:MaxItems=1000
	// +optional
	Snapshots []StoredSnapshot `json:"snapshots"`
}

// MaxInventory keeps an inventory well below the size that the API server takes.
const MaxInventory = 1000

// StoredSnapshot is one copy of a snapshot. It holds nothing that the pod's spec does not show.
type StoredSnapshot struct {
	ID   string `json:"id"`
	Name string `json:"name,omitempty"`
	// Workload is such as deployment/web. It is empty for a pod that stands alone.
	Workload  string `json:"workload,omitempty"`
	Pod       string `json:"pod,omitempty"`
	Container string `json:"container,omitempty"`
	Automatic bool   `json:"automatic,omitempty"`
	// Baked is set for a snapshot that outlasts kubectl rollout restart.
	Baked bool `json:"baked,omitempty"`
	// Started is when the source container started, and Created when it was frozen.
	Started metav1.Time `json:"started,omitzero"`
	Created metav1.Time `json:"created,omitzero"`
	Bytes   int64       `json:"bytes"`
	// State is as in the command rekindle snapshots.
	State    string `json:"state"`
	Registry string `json:"registry,omitempty"`
	// TemplateHash, Outline and RestartedAt tell which of the workload's templates it is of.
	TemplateHash string `json:"templateHash,omitempty"`
	Outline      string `json:"outline,omitempty"`
	RestartedAt  string `json:"restartedAt,omitempty"`
	// ColdStarts are those of the latest pods that the snapshot fits.
	ColdStarts []ColdStart `json:"coldStarts,omitempty"`
}

// ColdStart is the time from a pod's creation until it was Ready, less any freeze.
type ColdStart struct {
	PodUID string          `json:"podUID"`
	Took   metav1.Duration `json:"took"`
}

// SnapshotInventoryList is a list of SnapshotInventories.
//
// +kubebuilder:object:root=true
type SnapshotInventoryList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []SnapshotInventory `json:"items"`
}
