// Package inventory reads what the nodes say of their snapshots, and revokes those.
package inventory

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/kube"
	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/v1alpha1"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
)

// Snapshot is one snapshot, wherever its copies are. Its fields are part of the commands' JSON.
type Snapshot struct {
	ID        string    `json:"id"`
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	Workload  string    `json:"workload"`
	Pod       string    `json:"pod"`
	Container string    `json:"container"`
	Automatic bool      `json:"automatic"`
	Created   time.Time `json:"created"`
	// Bytes is the size of one copy.
	Bytes int64  `json:"bytes"`
	State string `json:"state"`
	// InRegistry is what the nodes last saw.
	InRegistry bool     `json:"inRegistry"`
	Nodes      []string `json:"nodes"`

	Copies []Copy `json:"-"`
}

// Copy is a snapshot on a node, or else in the registry.
type Copy struct {
	v1alpha1.StoredSnapshot
	// Node is "" for the registry.
	Node string
}

// Revoked is the state of a snapshot that some node has yet to remove.
const Revoked = "Revoked"

// Spent is the state of a kept snapshot that has been restored. It stays for the pages that its process maps.
const Spent = "Spent"

// ErrNotInstalled is the error for a cluster whose nodes have nowhere to list their snapshots.
var ErrNotInstalled = errors.New("the cluster lacks the CRDs in which nodes list their snapshots; " +
	"upgrade the Helm chart, or apply install/crds and install/cluster")

// Read returns the snapshots of a namespace, or of all (""), by namespace and the newest first.
func Read(ctx context.Context, c client.Reader, namespace string) ([]Snapshot, error) {
	var inventories v1alpha1.SnapshotInventoryList
	var revocations v1alpha1.SnapshotRevocationList
	var named v1alpha1.PodSnapshotList
	for _, list := range []client.ObjectList{&inventories, &revocations, &named} {
		if err := c.List(ctx, list, client.InNamespace(namespace)); meta.IsNoMatchError(err) {
			return nil, ErrNotInstalled
		} else if err != nil {
			return nil, err
		}
	}
	var states v1alpha1.KeptStateList
	// A cluster may have the other resources, or the right to them, and not yet these.
	err := c.List(ctx, &states, client.InNamespace(namespace))
	if err != nil && !meta.IsNoMatchError(err) && !apierrors.IsForbidden(err) {
		return nil, err
	}
	return merge(inventories.Items, revocations.Items, named.Items, states.Items...), nil
}

func merge(
	inventories []v1alpha1.SnapshotInventory, revocations []v1alpha1.SnapshotRevocation, named []v1alpha1.PodSnapshot,
	states ...v1alpha1.KeptState,
) []Snapshot {
	copies := map[client.ObjectKey][]Copy{}
	add := func(namespace string, c Copy) {
		if key := (client.ObjectKey{Namespace: namespace, Name: c.ID}); snapshot.ValidID(c.ID) {
			copies[key] = append(copies[key], c)
		}
	}
	for _, inventory := range inventories {
		node := inventory.Name
		if node == v1alpha1.RegistryInventory {
			node = ""
		}
		for _, stored := range inventory.Snapshots {
			add(inventory.Namespace, Copy{stored, node})
		}
	}
	for i := range named {
		for _, c := range sharedCopies(&named[i]) {
			add(named[i].Namespace, c)
		}
	}
	spent := map[client.ObjectKey]bool{}
	for i, state := range states {
		kept, restored := keptCopies(&states[i])
		for _, c := range kept {
			add(state.Namespace, c)
		}
		for _, id := range restored {
			spent[client.ObjectKey{Namespace: state.Namespace, Name: id}] = true
		}
	}
	revoked := map[client.ObjectKey]bool{}
	for i := range revocations {
		revoked[client.ObjectKeyFromObject(&revocations[i])] = true
	}
	all := []Snapshot{}
	for key, found := range copies {
		s := sumUp(key.Namespace, found)
		if spent[key] {
			s.State = Spent
		}
		if revoked[key] {
			s.State, s.InRegistry = Revoked, false
		}
		if !revoked[key] || len(s.Nodes) > 0 {
			all = append(all, s)
		}
	}
	slices.SortFunc(all, func(a, b Snapshot) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), b.Created.Compare(a.Created), cmp.Compare(a.ID, b.ID))
	})
	return all
}

// sharedCopies does not wait for a sweep to tell of what a PodSnapshot has in the registry.
func sharedCopies(s *v1alpha1.PodSnapshot) (copies []Copy) {
	if !meta.IsStatusConditionTrue(s.Status.Conditions, v1alpha1.Shared) {
		return nil
	}
	for _, c := range s.Status.Containers {
		copies = append(copies, Copy{StoredSnapshot: v1alpha1.StoredSnapshot{
			ID: c.SnapshotID, Name: s.Name, Pod: s.Spec.Source.PodRef.Name, Container: c.Name, Created: s.CreationTimestamp,
			Bytes: c.SizeBytes, State: snapshot.Usable,
		}})
	}
	return copies
}

// sumUp goes by a copy that pods can restore, if there is one.
func sumUp(namespace string, copies []Copy) Snapshot {
	rank := func(c Copy) int {
		return slices.Index([]bool{c.Node != "" && c.State == snapshot.Usable, c.Node != "", true}, true)
	}
	best := slices.MinFunc(copies, func(a, b Copy) int { return cmp.Compare(rank(a), rank(b)) })
	s := Snapshot{
		ID: best.ID, Namespace: namespace, Name: best.Name, Workload: best.Workload, Pod: best.Pod, Container: best.Container,
		Automatic: best.Automatic, Created: best.Created.UTC(), Bytes: best.Bytes, State: best.State,
		Nodes: []string{}, Copies: copies,
	}
	var deleted bool
	for _, c := range copies {
		if c.Node != "" {
			s.Nodes = append(s.Nodes, c.Node)
		}
		s.InRegistry = s.InRegistry || c.Node == "" || c.Registry == string(reason.Pushed) || c.Registry == string(reason.Fetched)
		deleted = deleted || c.Registry == string(reason.NotShared)
	}
	s.InRegistry = s.InRegistry && !deleted
	slices.Sort(s.Nodes)
	s.Nodes = slices.Compact(s.Nodes)
	return s
}

// OldNodes names the nodes whose release neither lists nor revokes. It is empty for a user who may not read Nodes.
func OldNodes(ctx context.Context, c *kube.Cluster) (names []string) {
	nodes, _ := c.Nodes(ctx)
	for _, node := range nodes {
		if info, runs := exchange.Info(node.Annotations); runs && len(info.Lacks([]string{exchange.FeatureRevocations})) > 0 {
			names = append(names, node.Name)
		}
	}
	return names
}
