package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// KeptState says which pod has the state that a line of pods hands on. Nodes write it. Deleting it discards the state.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:categories=rekindle
// +kubebuilder:printcolumn:name=Phase,type=string,JSONPath=`.phase`
// +kubebuilder:printcolumn:name=Pod,type=string,JSONPath=`.holder.pod`
// +kubebuilder:printcolumn:name=Node,type=string,JSONPath=`.holder.node`
// +kubebuilder:printcolumn:name=Saved,type=date,JSONPath=`.saved`
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.message`,priority=1
type KeptState struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +kubebuilder:validation:Enum=Running;Saving;Kept;Claimed
	Phase KeptPhase `json:"phase"`
	// Workload is such as deployment/web or pod/web.
	Workload string `json:"workload,omitempty"`
	// Holder is the pod that runs with the state, is being saved, has left it, or may restore it.
	Holder Holder `json:"holder"`
	// Saved is when the containers were frozen.
	Saved metav1.Time `json:"saved,omitzero"`
	// +optional
	Containers []KeptContainer `json:"containers,omitempty"`
	// Message says why the last stop kept nothing, or why the registry does not have the state yet.
	Message string `json:"message,omitempty"`
}

// KeptPhase is where a KeptState stands.
type KeptPhase string

// The phases.
const (
	// Running has nothing to restore. The state is in the holder's processes.
	Running KeptPhase = "Running"
	// Saving is set before the holder is frozen. Only its node knows how that has ended.
	Saving KeptPhase = "Saving"
	// Kept waits for a successor.
	Kept KeptPhase = "Kept"
	// Claimed lets only the holder restore the state. Only its node knows whether it has.
	Claimed KeptPhase = "Claimed"
)

// Holder is a pod on its node.
type Holder struct {
	Pod     string      `json:"pod"`
	PodUID  string      `json:"podUID"`
	Created metav1.Time `json:"created,omitzero"`
	Node    string      `json:"node"`
	// Store is the ID of the store that has the tickets of a claim. A node that is made anew under its name has another.
	Store string `json:"store,omitempty"`
}

// KeptContainer is one container's part of the state.
type KeptContainer struct {
	Name       string `json:"name"`
	SnapshotID string `json:"snapshotID"`
	Bytes      int64  `json:"bytes"`
	// Pushed is set once the registry has the snapshot.
	Pushed bool `json:"pushed,omitempty"`
	// Replaces is the ID of the container's last snapshot that was pushed. The next push sends only what differs from it.
	Replaces string `json:"replaces,omitempty"`
	// Spent is set once the snapshot has been restored. It never is again.
	Spent bool `json:"spent,omitempty"`
	// Lost is set if the pod that has spent it has gone, and has left only the other containers' state.
	Lost bool `json:"lost,omitempty"`
}

// KeptStateList is a list of KeptStates.
//
// +kubebuilder:object:root=true
type KeptStateList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []KeptState `json:"items"`
}
