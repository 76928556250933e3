// Package handoff says who owns a pod's kept state, and moves it between nodes. docs/architecture.md has the protocol.
//
// A KeptState in the API server is the one record that all nodes go by, and each write to it fails if another came first.
// Two steps cannot be taken together with such a write, so each has a record on the node's disk: the verdict that a pod
// has been saved, and the ticket that a restore spends. While either step is open, no other node touches the KeptState.
package handoff

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/keymutex"

	"github.com/rekindle-dev/rekindle/nri/kube"
	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
	"github.com/rekindle-dev/rekindle/plugin/api/v1alpha1"
	"github.com/rekindle-dev/rekindle/plugin/container/record"
	"github.com/rekindle-dev/rekindle/plugin/podspec"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// Cluster is what a keeper needs of [kube.Cluster].
type Cluster interface {
	KeptState(context.Context, cache.ObjectName) (*v1alpha1.KeptState, error)
	WriteKeptState(context.Context, *v1alpha1.KeptState) error
	DeleteKeptState(context.Context, *v1alpha1.KeptState) error
	Gone(kube.PodRef) bool
	Revoked(namespace, id string) bool
}

// Registry is what a keeper needs of a node that has one.
type Registry interface {
	PushKept(ctx context.Context, own store.Snapshot, replaces string) error
	FetchKept(ctx context.Context, namespace string, c v1alpha1.KeptContainer) error
	Delete(context.Context, store.Snapshot) error
}

// Node is what a keeper needs of the daemon.
type Node struct {
	Name    string
	Cluster Cluster
	// Registry is nil without one.
	Registry Registry
	Store    store.Store
	Records  record.Root
	// Removed is called when the store has lost a snapshot.
	Removed func()
}

// A Keeper takes one node's part in the protocol.
type Keeper struct {
	Node
	// busy is held for each look at a KeptState, until the write that follows from it.
	busy             keymutex.KeyMutex
	settling, pushes kube.Queue[cache.ObjectName]
	// saving has the UID of the pod that this daemon is saving, by the KeptState's key.
	saving sync.Map
}

// New returns a keeper. Until it runs, it does only what it is called for.
func New(n Node) *Keeper {
	const locks = 256
	return &Keeper{
		Node: n, busy: keymutex.NewHashed(locks),
		settling: kube.NewQueue[cache.ObjectName](20*time.Millisecond, 2*time.Second),
		pushes:   kube.NewQueue[cache.ObjectName](200*time.Millisecond, 10*time.Second),
	}
}

// Run works until ctx ends.
func (k *Keeper) Run(ctx context.Context) {
	const pushesAtOnce = 4
	var pushing sync.WaitGroup
	defer pushing.Wait()
	pushing.Go(func() {
		k.pushes.Run(ctx, pushesAtOnce, logging(k.pushes, "kept state is not in the registry yet", k.push))
	})
	k.settling.Run(ctx, kube.Unlimited, logging(k.settling, "a KeptState is not up to date yet", k.Settle))
}

type work = func(context.Context, cache.ObjectName) error

func logging(queue kube.Queue[cache.ObjectName], failure string, run work) work {
	return func(ctx context.Context, key cache.ObjectName) error {
		err := run(ctx, key)
		if err != nil && ctx.Err() == nil && !queue.Failing(key) {
			slog.Warn(failure, "namespace", key.Namespace, "name", key.Name, "error", err)
		}
		return err
	}
}

// Changed takes a KeptState from the watch, or nil when some may have gone. It does not wait.
func (k *Keeper) Changed(state *v1alpha1.KeptState) {
	const gather = 200 * time.Millisecond
	if state != nil && state.Holder.Node == k.Name {
		k.settling.Add(cache.MetaObjectToName(state))
	} else if state == nil || state.Phase == v1alpha1.Running {
		k.settling.AddAfter(everything, gather)
	}
}

// everything is the key of the job that finds the KeptStates which the node has something of.
var everything = cache.ObjectName{}

func (k *Keeper) findOwn() error {
	snapshots, listErr := k.Store.All()
	for _, s := range snapshots {
		if s.KeptIn != nil {
			k.settling.Add(cache.NewObjectName(s.Namespace, s.KeptIn.Name))
		}
	}
	verdicts, verdictsErr := k.Store.Verdicts()
	for _, v := range verdicts {
		k.settling.Add(cache.NewObjectName(v.Namespace, v.State))
	}
	for _, d := range k.Records.Delays() {
		k.settling.Add(cache.NewObjectName(d.Namespace, d.State))
	}
	return errors.Join(listErr, verdictsErr)
}

func (k *Keeper) lock(key cache.ObjectName) (unlock func()) {
	k.busy.LockKey(key.String())
	return func() { _ = k.busy.UnlockKey(key.String()) } // it never fails
}

// take makes a pod the holder. state may be nil. A KeptState goes with the pod's owner.
func (k *Keeper) take(
	key cache.ObjectName, state *v1alpha1.KeptState, pod *corev1.Pod, phase v1alpha1.KeptPhase,
) *v1alpha1.KeptState {
	if state == nil {
		state = &v1alpha1.KeptState{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
	}
	state.Phase = phase
	state.Message = ""
	if state.Holder.PodUID != string(pod.UID) {
		state.Holder = v1alpha1.Holder{Pod: pod.Name, PodUID: string(pod.UID), Created: pod.CreationTimestamp, Node: k.Name}
	}
	state.Workload = cmp.Or(podspec.Workload(pod), "pod/"+pod.Name)
	if future, _ := exchange.FutureOf(string(pod.UID), pod.Annotations); future.Owner != nil {
		owner := future.Owner
		state.OwnerReferences = []metav1.OwnerReference{
			{APIVersion: "apps/v1", Kind: owner.Kind, Name: owner.Name, UID: types.UID(owner.UID)},
		}
	}
	return state
}

func holderOf(state *v1alpha1.KeptState) kube.PodRef {
	return kube.PodRef{Namespace: state.Namespace, Name: state.Holder.Pod, UID: state.Holder.PodUID}
}

// hasTickets reports whether this node's store is the one that knows how a claim has ended.
func (k *Keeper) hasTickets(state *v1alpha1.KeptState) bool {
	id, err := k.Store.ID()
	return err == nil && id == state.Holder.Store
}
