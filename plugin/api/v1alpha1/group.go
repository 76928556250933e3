// Package v1alpha1 holds the resources of the group rekindle.dev.
//
// +kubebuilder:object:generate=true
// +groupName=rekindle.dev
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

//go:generate go run sigs.k8s.io/controller-tools/cmd/controller-gen@v0.23.0 object crd paths=. output:crd:dir=../../../install/crds

// GroupVersion is that of the resources here.
var GroupVersion = schema.GroupVersion{Group: "rekindle.dev", Version: "v1alpha1"}

// The types of the resources' conditions.
const (
	Ready  = "Ready"
	Failed = "Failed"
	// Shared is on a PodSnapshot whose node has a registry.
	Shared = "Shared"
)

// AddToScheme registers the resources.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &PodSnapshot{}, &PodSnapshotList{}, &ClusterLifecycle{}, &ClusterLifecycleList{},
		&SnapshotInventory{}, &SnapshotInventoryList{}, &SnapshotRevocation{}, &SnapshotRevocationList{},
		&KeptState{}, &KeptStateList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
