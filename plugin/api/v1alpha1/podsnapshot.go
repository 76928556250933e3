package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// PodSnapshot captures a running pod under its own name. Pods in its namespace restore it with the
// annotation rekindle.dev/restore-from. Deleting it removes the snapshot.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=rekindle
// +kubebuilder:printcolumn:name=Pod,type=string,JSONPath=.spec.source.podRef.name
// +kubebuilder:printcolumn:name=Node,type=string,JSONPath=.status.node
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Shared,type=string,JSONPath=`.status.conditions[?(@.type=="Shared")].status`
// +kubebuilder:printcolumn:name=Bytes,type=integer,JSONPath=.status.sizeBytes
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=.metadata.creationTimestamp
// +kubebuilder:printcolumn:name=Message,type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type PodSnapshot struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="the spec cannot be changed; create another PodSnapshot"
	Spec PodSnapshotSpec `json:"spec"`
	// +optional
	Status PodSnapshotStatus `json:"status,omitzero"`
}

// PodSnapshotSpec says what to capture. It cannot be changed.
type PodSnapshotSpec struct {
	Source Source `json:"source"`
	// Settings for this capture and its clones, which override the pod's field by field.
	// +kubebuilder:validation:MaxItems=32
	// +listType=map
	// +listMapKey=name
	Containers []ContainerSettings `json:"containers,omitempty"`
}

// Source is what a PodSnapshot captures.
type Source struct {
	PodRef PodReference `json:"podRef"`
}

// PodReference names a pod in the same namespace, which opted in when it was created.
type PodReference struct {
	// The pod's name.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$`
	Name string `json:"name"`
	// Rules out any other pod of that name.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=64
	UID types.UID `json:"uid,omitempty"`
	// The containers to capture. The default is those that the pod selects, and those in spec.containers.
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:MaxLength=63
	// +listType=set
	Containers []string `json:"containers,omitempty"`
}

// ContainerSettings are the settings of one container.
type ContainerSettings struct {
	// The container's name.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Name string `json:"name"`

	Settings `json:",inline"`
}

// PodSnapshotStatus ends with either Ready or Failed being True.
type PodSnapshotStatus struct {
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// The node that was asked, and that has the snapshot.
	Node string `json:"node,omitempty"`
	// The pod that the request is bound to.
	PodUID types.UID `json:"podUID,omitempty"`
	// The size of all the containers' snapshots.
	SizeBytes int64 `json:"sizeBytes,omitempty"`
	// +listType=map
	// +listMapKey=name
	Containers []ContainerSnapshot `json:"containers,omitempty"`
}

// ContainerSnapshot is the snapshot of one container.
type ContainerSnapshot struct {
	// The container's name.
	Name string `json:"name"`
	// The ID that `rekindle snapshots` shows on the node.
	SnapshotID string `json:"snapshotID"`
	SizeBytes  int64  `json:"sizeBytes"`
	// The digest of the image's config, which a clone's must equal.
	ImageDigest string `json:"imageDigest,omitempty"`
	// The settings that were saved, with their defaults. They are not validated, because a node
	// may be of a later release than this definition.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	// +optional
	Settings Settings `json:"settings,omitzero"`
}

// PodSnapshotList is a list of PodSnapshots.
//
// +kubebuilder:object:root=true
type PodSnapshotList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []PodSnapshot `json:"items"`
}
