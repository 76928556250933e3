package v1alpha1

import (
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ClusterLifecycle holds settings that many workloads share. A pod names one in the annotation
// rekindle.dev/lifecycle, or else gets the one named default. Its own settings win, field by field.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:scope=Cluster,categories=rekindle
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=.metadata.creationTimestamp
// +kubebuilder:printcolumn:name=Message,type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type ClusterLifecycle struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +optional
	Spec Settings `json:"spec"`
	// +optional
	Status ClusterLifecycleStatus `json:"status,omitzero"`
}

// ClusterLifecycleStatus has the condition Ready, which is True once every node can honour the spec.
type ClusterLifecycleStatus struct {
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// ClusterLifecycleList is a list of ClusterLifecycles.
//
// +kubebuilder:object:root=true
type ClusterLifecycleList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []ClusterLifecycle `json:"items"`
}

// JSON returns the settings as nodes are given them.
func (s Settings) JSON() json.RawMessage {
	encoded, _ := json.Marshal(s) // plain data always encodes
	return encoded
}
