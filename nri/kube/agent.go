package kube

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
	"github.com/rekindle-dev/rekindle/plugin/api/v1alpha1"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// Sharing is what an agent needs of a node that has a registry.
type Sharing interface {
	// Pushes returns what the Node should say of the node's pushes.
	Pushes() exchange.Pushes
	// Prefetch returns once the node has the snapshots.
	Prefetch(ctx context.Context, want exchange.Want) error
	// Unshare deletes a PodSnapshot's snapshots from the registry.
	Unshare(ctx context.Context, namespace, uid string) error
	// Search looks for a PodSnapshot's snapshots in the registry.
	Search(ctx context.Context, uid string, order exchange.Search) exchange.Found
	// Delete deletes one snapshot from the registry.
	Delete(ctx context.Context, s store.Snapshot) error
	// Prune has the fetched copies of deleted PodSnapshots removed. It does not wait.
	Prune()
}

// Daemon is what an agent needs of the daemon. Only Check may block.
type Daemon struct {
	// Check returns nil if the node is fit to be labelled.
	Check func(context.Context) error
	// PodChanged is called for each pod that appears or changes.
	PodChanged func(PodRef)
	// KeptStateChanged is called for each one that appears or changes, and with nil when some may have gone.
	KeptStateChanged func(*v1alpha1.KeptState)
	// Withdrawn is called when [Cluster.Withdrawn] has become true of a request. It may be called again.
	Withdrawn func(requestID string)
	// Sharing is nil without a registry.
	Sharing Sharing
}

// Agent runs the cluster's watches, keeps up the Node's label and annotations, and carries out the orders on the Node.
type Agent struct {
	cluster        *Cluster
	store          store.Store
	daemon         Daemon
	queue          Queue[job]
	defaultRuntime atomic.Bool
	sandboxed      atomic.Bool
	// inventories are by namespace. Only the job takeStock uses them.
	inventories map[string]written
}

// job is an item of the agent's queue. Only an order has an ID.
type job struct {
	*task
	id string
}

// task is a kind of job. Each goes by the present state of the watches, and so is safe to repeat.
type task struct {
	run     func(*Agent, context.Context, job) error
	failure string
}

var (
	label            = &task{(*Agent).label, "the Node is not labelled yet; `rekindle doctor` has the fix"}
	publish          = &task{(*Agent).publish, "the Node's annotations are not up to date"}
	recordSwitch     = &task{(*Agent).recordSwitch, "could not record the cluster's switch"}
	recordLifecycles = &task{(*Agent).recordLifecycles, "could not record the lifecycles"}
	removeOrphans    = &task{(*Agent).removeOrphans, "snapshots of a deleted namespace may stay for now"}
	removeRequested  = &task{(*Agent).removeRequested, "could not remove a request's snapshots"}
	unshare          = &task{(*Agent).unshare, "could not delete a PodSnapshot from the registry"}
	publishCopies    = &task{(*Agent).publishCopies, "the Node's list of snapshots is not up to date"}
	takeStock        = &task{(*Agent).takeStock, "the node's SnapshotInventories are not up to date"}
	search           = &task{(*Agent).search, "could not answer a search for a PodSnapshot"}
	prefetch         = &task{(*Agent).prefetch, "could not answer an order to prefetch"}
)

// NewAgent returns an agent, which does nothing until it runs.
func NewAgent(c *Cluster) *Agent {
	return &Agent{
		cluster: c, store: store.Store(c.config.StoreDir), queue: NewQueue[job](time.Second, time.Minute),
		inventories: map[string]written{},
	}
}

// SetDefaultRuntime publishes whether Rekindle's is containerd's default handler, or a sandbox is.
func (a *Agent) SetDefaultRuntime(isDefault, isSandbox bool) {
	a.sandboxed.Store(isSandbox)
	a.defaultRuntime.Store(isDefault)
	a.Publish()
}

// Publish brings the Node's annotations and inventories up to date, as after a push. It does not wait.
func (a *Agent) Publish() {
	a.queue.Add(job{task: publish})
	a.queue.Add(job{task: takeStock})
}

// Run works until ctx ends. Without a kubeconfig it returns at once.
func (a *Agent) Run(ctx context.Context, daemon Daemon) {
	defer a.queue.ShutDown()
	if !a.cluster.Configured() {
		return
	}
	a.daemon = daemon
	api, err := a.cluster.connect(ctx)
	if ctx.Err() != nil {
		return
	}
	if err != nil {
		slog.Error("the kubeconfig cannot be used", "error", err)
		return
	}
	pauses := &a.cluster.pauses
	var watches sync.WaitGroup
	defer watches.Wait()
	watches.Go(func() { api.pods.run(ctx, pauses, a.podChanged) })
	watches.Go(func() { api.nodes.run(ctx, pauses, a.nodeChanged) })
	watches.Go(func() { api.classes.run(ctx, pauses, a.classChanged) })
	watches.Go(func() { api.namespaces.run(ctx, pauses, a.namespaceChanged) })
	watches.Go(func() { api.inventories.run(ctx, pauses, a.inventoryChanged) })
	watches.Go(func() { api.revocations.run(ctx, pauses, a.revocationChanged) })
	watches.Go(func() {
		api.states.run(ctx, pauses, func(_, after *v1alpha1.KeptState) { daemon.KeptStateChanged(after) })
	})
	if daemon.Sharing != nil {
		watches.Go(func() { api.owners.run(ctx, pauses, a.ownerChanged) })
	}
	a.queue.Run(ctx, Unlimited, a.work) // so that slow prefetches hold up nothing else
}

func (a *Agent) podChanged(before, pod *corev1.Pod) {
	if pod == nil {
		return
	}
	a.daemon.PodChanged(refOf(pod))
	if before != nil && before.Annotations[exchange.ReportKey] != pod.Annotations[exchange.ReportKey] {
		a.queue.AddAfter(job{task: takeStock}, stockDelay)
	}
	// A request may just have been answered, and the controller would otherwise soon search for its snapshots.
	if len(exchange.Requests(string(pod.UID), pod.Annotations)) > 0 {
		a.queue.Add(job{task: publishCopies})
	}
}

func (a *Agent) nodeChanged(before, node *corev1.Node) {
	if node == nil {
		return
	}
	a.queue.Add(job{task: publish})
	if before == nil || before.Annotations[exchange.LifecyclesKey] != node.Annotations[exchange.LifecyclesKey] {
		a.queue.Add(job{task: recordLifecycles})
	}
	if before == nil {
		a.queue.Add(job{task: publishCopies})
		a.queue.Add(job{task: takeStock})
	}
	for uid := range exchange.Searches(node.Annotations) {
		a.queue.Add(job{search, uid})
	}
	a.addUnlessFailing(job{task: label})
	for id := range exchange.Removals(node.Annotations) {
		a.queue.Add(job{removeRequested, id})
	}
	for uid := range exchange.Unshares(node.Annotations) {
		a.addUnlessFailing(job{unshare, uid})
	}
	for id := range exchange.Prefetches(node.Annotations) {
		a.addUnlessFailing(job{prefetch, id})
	}
}

// addUnlessFailing keeps changes of the Node from cutting short the pauses of a costly job.
func (a *Agent) addUnlessFailing(j job) {
	if !a.queue.Failing(j) {
		a.queue.Add(j)
	}
}

// stockDelay lets one look at the store serve the pods that start together.
const stockDelay = 200 * time.Millisecond

func (a *Agent) inventoryChanged(_, after *metav1.PartialObjectMetadata) {
	if after == nil {
		a.queue.AddAfter(job{task: takeStock}, stockDelay)
	}
}

func (a *Agent) revocationChanged(_, _ *metav1.PartialObjectMetadata) {
	a.cluster.leases.absent.Store(false)
	a.queue.Add(job{task: takeStock})
}

func (a *Agent) classChanged(_, _ *nodev1.RuntimeClass) { a.queue.Add(job{task: recordSwitch}) }

// namespaceChanged delays, so that a cluster whose namespaces come and go does not keep the node reading its store.
func (a *Agent) namespaceChanged(_, _ *metav1.PartialObjectMetadata) {
	a.queue.AddAfter(job{task: removeOrphans}, time.Second)
}

func (a *Agent) ownerChanged(before, after *metav1.PartialObjectMetadata) {
	if after == nil || before != nil && liveUID(before) != liveUID(after) {
		a.daemon.Sharing.Prune()
	}
}

func (a *Agent) work(ctx context.Context, j job) error {
	err := j.run(a, ctx, j)
	if err != nil && ctx.Err() == nil {
		slog.Warn(j.failure, "id", j.id, "error", err)
	}
	return err
}
