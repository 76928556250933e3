package handoff

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/rekindle-dev/rekindle/nri/kube"
	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
	"github.com/rekindle-dev/rekindle/plugin/api/v1alpha1"
	"github.com/rekindle-dev/rekindle/plugin/container/kernel"
	"github.com/rekindle-dev/rekindle/plugin/container/record"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

var (
	key      = cache.NewObjectName("shop", "deployment-web")
	errFault = errors.New("an injected fault")
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A world is an API server, a registry, and nodes with real stores.
type world struct {
	t        *testing.T
	state    *v1alpha1.KeptState
	registry map[string]snapshot.Descriptor
	nodes    []*node
	serial   int
	// fails is asked before each request to the API server or the registry, and again after its effect.
	fails func(*node) bool
}

type node struct {
	*world
	*Keeper
	pods map[string]bool
}

func newWorld(t *testing.T) *world {
	w := &world{t: t, registry: map[string]snapshot.Descriptor{}, fails: func(*node) bool { return false }}
	for _, name := range []string{"a", "b"} {
		n := &node{world: w, pods: map[string]bool{}}
		dir := t.TempDir()
		n.Keeper = New(Node{
			Name: name, Cluster: n, Registry: n, Store: store.Store(dir), Records: record.Root(dir), Removed: func() {},
		})
		t.Cleanup(n.stop)
		w.nodes = append(w.nodes, n)
	}
	return w
}

func (n *node) stop() {
	n.settling.ShutDown()
	n.pushes.ShutDown()
}

// crash loses all that the daemon has in memory.
func (n *node) crash() {
	n.stop()
	n.Keeper = New(n.Node)
}

func (n *node) request(effect func() error) error {
	if n.fails(n) {
		return errFault
	}
	if err := effect(); err != nil || !n.fails(n) {
		return err
	}
	return errFault
}

func (n *node) KeptState(context.Context, cache.ObjectName) (*v1alpha1.KeptState, error) {
	if n.fails(n) {
		return nil, errFault
	}
	return n.state.DeepCopy(), nil
}

func (w *world) isCurrent(state *v1alpha1.KeptState) error {
	if w.state == nil && state.ResourceVersion == "" || w.state != nil && w.state.ResourceVersion == state.ResourceVersion {
		return nil
	}
	return errors.New("a conflict")
}

func (n *node) WriteKeptState(_ context.Context, state *v1alpha1.KeptState) error {
	return n.request(func() error {
		if err := n.isCurrent(state); err != nil {
			return err
		}
		n.serial++
		if state.UID == "" {
			state.UID = types.UID(fmt.Sprint("state-", n.serial))
		}
		state.ResourceVersion = fmt.Sprint(n.serial)
		n.state = state.DeepCopy()
		return nil
	})
}

func (n *node) DeleteKeptState(_ context.Context, state *v1alpha1.KeptState) error {
	return n.request(func() error {
		err := n.isCurrent(state)
		if err == nil {
			n.state = nil
		}
		return err
	})
}

func (n *node) Gone(ref kube.PodRef) bool { return !n.pods[ref.UID] }

func (n *node) Revoked(_, _ string) bool { return false }

func (n *node) PushKept(_ context.Context, own store.Snapshot, _ string) error {
	return n.request(func() (err error) {
		n.registry[own.ID], err = own.Describe()
		return err
	})
}

func (n *node) FetchKept(_ context.Context, _ string, c v1alpha1.KeptContainer) error {
	return n.request(func() error {
		incoming, err := n.Store.Receive(n.registry[c.SnapshotID])
		if err == nil {
			_, err = incoming.Accept(snapshot.Fetched)
		}
		return err
	})
}

func (n *node) Delete(_ context.Context, s store.Snapshot) error {
	delete(n.registry, s.ID)
	return nil
}

// A pod is one of the Deployment web.
type pod struct {
	*corev1.Pod
	*node
}

func (w *world) now() metav1.Time {
	w.serial++
	return metav1.NewTime(time.Unix(int64(w.serial), 0))
}

func (n *node) newPod() pod {
	p := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "main"}}}}
	p.CreationTimestamp = n.now()
	p.Namespace, p.Name, p.UID = key.Namespace, fmt.Sprint("web-", n.serial), types.UID(fmt.Sprint("pod-", n.serial))
	p.Labels = map[string]string{"pod-template-hash": "1"}
	p.OwnerReferences = []metav1.OwnerReference{{Kind: "ReplicaSet", Name: "web-1", Controller: new(true)}}
	p.Annotations = map[string]string{exchange.FutureKey: exchange.Encode(exchange.Future{PodUID: string(p.UID)})}
	n.pods[string(p.UID)] = true
	return pod{p, n}
}

func (p pod) remove() { delete(p.pods, string(p.UID)) }

func (p pod) ask(claim string) record.Offer {
	return p.Offer(p.t.Context(), Start{Pod: p.Pod, Container: "main", ContainerID: string(p.UID), Claim: claim})
}

// spend is the runtime's, which needs no daemon.
func (p pod) spend(id string) error {
	snap, found := p.Store.Lookup(key.Namespace, id)
	if !found {
		return os.ErrNotExist
	}
	return p.Store.Tickets(snap.KeptIn.UID).Spend(id, string(p.UID))
}

func (p pod) commit(state snapshot.StateRef) string {
	draft, err := p.Store.NewDraft()
	check(p.t, err)
	check(p.t, os.WriteFile(draft.Spec(), nil, 0o600))
	snap, err := draft.Commit(key.Namespace, snapshot.Manifest{KeptIn: &state, Container: "main"})
	check(p.t, err)
	return snap.ID
}

func (p pod) decide(id string) {
	saved := store.SavedContainer{Name: "main", SnapshotID: id, Freezer: kernel.Cgroup(filepath.Join(string(p.Store), "gone"))}
	verdict := store.Verdict{
		Namespace: key.Namespace, State: key.Name, PodUID: string(p.UID), Containers: []store.SavedContainer{saved},
	}
	check(p.t, p.Store.Decide(verdict, func() error { return nil }))
}

// work does what the node's queues would.
func (n *node) work() {
	_ = n.Settle(n.t.Context(), key) // the queues try again
	_ = n.push(n.t.Context(), key)
}
