package kube

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"

	"github.com/rekindle-dev/rekindle/plugin/api/v1alpha1"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

type byNamespace map[string]*v1alpha1.SnapshotInventory

// written is an inventory as the node has last written it.
type written struct{ content, version string }

// takeStock removes what is revoked, and then brings the node's inventories up to date.
func (a *Agent) takeStock(ctx context.Context, j job) error {
	defer a.queue.AddAfter(j, copiesPeriod)
	all, listErr := a.store.All()
	all, removeErr := a.removeRevoked(ctx, all)
	if listErr != nil {
		return listErr // an inventory that lacked a snapshot would say that it is gone
	}
	return errors.Join(removeErr, a.publishInventories(ctx, all))
}

func (a *Agent) publishInventories(ctx context.Context, all []store.Snapshot) (err error) {
	api, node := a.cluster.api.Load(), a.cluster.node()
	if node == nil || !api.inventories.synced() {
		return nil
	}
	wanted := a.inventoriesOf(node.Name, all)
	maps.DeleteFunc(a.inventories, func(namespace string, _ written) bool { return wanted[namespace] == nil })
	for namespace, inventory := range wanted {
		inventory.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID}}
		content, _ := json.Marshal(inventory) // plain data always encodes
		present := api.inventories.get(namespace + "/" + node.Name)
		if present != nil && a.inventories[namespace] == (written{string(content), present.ResourceVersion}) {
			continue
		}
		version, applyErr := applyInventory(ctx, api.metadata, inventory)
		a.inventories[namespace] = written{string(content), version}
		err = errors.Join(err, applyErr)
	}
	for _, present := range api.inventories.list() {
		if wanted[present.Namespace] == nil {
			err = errors.Join(err, deleteInventory(ctx, api.metadata, present))
		}
	}
	return err
}

// PublishRegistry lists what a sweep has left in the registry, since some of that may be on no node.
func (a *Agent) PublishRegistry(ctx context.Context, all []store.Snapshot) error {
	api := a.cluster.api.Load()
	if !api.inventories.synced() {
		return nil
	}
	slices.SortFunc(all, func(a, b store.Snapshot) int { return b.Created.Compare(a.Created) })
	wanted := a.inventoriesOf(v1alpha1.RegistryInventory, all)
	err := deleteInventories(ctx, api.metadata, v1alpha1.RegistryInventory, wanted)
	for _, inventory := range wanted {
		_, applyErr := applyInventory(ctx, api.metadata, inventory)
		err = errors.Join(err, applyErr)
	}
	return err
}

// inventoriesOf takes snapshots with the newest first. It returns an inventory for each of their namespaces.
func (a *Agent) inventoriesOf(name string, all []store.Snapshot) byNamespace {
	inventories := byNamespace{}
	for _, s := range all {
		if a.cluster.Namespace(s.Namespace) == nil { // a static pod's need not exist
			continue
		}
		inventory := inventories[s.Namespace]
		if inventory == nil {
			inventory = &v1alpha1.SnapshotInventory{
				TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: "SnapshotInventory"},
				ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: name},
			}
			inventories[s.Namespace] = inventory
		}
		if len(inventory.Snapshots) < v1alpha1.MaxInventory {
			inventory.Snapshots = append(inventory.Snapshots, describeCopy(s, a.cluster.config.Registry))
		}
	}
	return inventories
}

func describeCopy(s store.Snapshot, repository string) v1alpha1.StoredSnapshot {
	state, _ := s.State()
	stored := v1alpha1.StoredSnapshot{
		ID: s.ID, Name: s.Name, Workload: s.Workload, Pod: s.Pod, Container: s.Container, Automatic: s.Picked(), Baked: s.Baked,
		Started: metav1.NewTime(s.Started), Created: metav1.NewTime(s.Created), Bytes: s.DiskUsage(),
		State: state, Registry: string(s.Sharing(repository).State),
		TemplateHash: s.Hint, Outline: s.Outline, RestartedAt: s.RestartedAt,
	}
	for _, start := range s.Health.ColdStarts {
		took := metav1.Duration{Duration: start.Took}
		stored.ColdStarts = append(stored.ColdStarts, v1alpha1.ColdStart{PodUID: start.PodUID, Took: took})
	}
	return stored
}

// applyInventory returns the resource version, or "" in a namespace that is going.
func applyInventory(ctx context.Context, client metadata.Interface, inventory *v1alpha1.SnapshotInventory) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, requestLimit)
	defer cancel()
	content, _ := json.Marshal(inventory) // plain data always encodes
	options := metav1.PatchOptions{FieldManager: "rekindled", Force: new(true)}
	resource := client.Resource(inventories).Namespace(inventory.Namespace)
	applied, err := resource.Patch(ctx, inventory.Name, types.ApplyPatchType, content, options)
	if apierrors.IsNotFound(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	return applied.ResourceVersion, nil
}

func deleteInventory(ctx context.Context, client metadata.Interface, inventory *metav1.PartialObjectMetadata) error {
	ctx, cancel := context.WithTimeout(ctx, requestLimit)
	defer cancel()
	err := client.Resource(inventories).Namespace(inventory.Namespace).Delete(ctx, inventory.Name, metav1.DeleteOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// deleteInventories deletes those of a name, in every namespace but the kept ones.
func deleteInventories(ctx context.Context, client metadata.Interface, name string, kept byNamespace) error {
	listCtx, cancel := context.WithTimeout(ctx, requestLimit)
	defer cancel()
	named := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", name).String()}
	list, err := client.Resource(inventories).List(listCtx, named)
	if isWithheld(err) {
		return nil
	}
	if err != nil {
		return err
	}
	for i, inventory := range list.Items {
		if kept[inventory.Namespace] == nil {
			err = errors.Join(err, deleteInventory(ctx, client, &list.Items[i]))
		}
	}
	return err
}
