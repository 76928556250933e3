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
	// recordedLifecycles is the Node's annotation as it was when the store was last brought in line with it.
	recordedLifecycles *string
}

// job is an item of the agent's queue. Only an order has an ID.
type job struct {
	task task
	id   string
}

// task is a kind of job. Its text is for the log.
type task string

const (
	label            task = "label the Node; `rekindle doctor` has the fix"
	publish          task = "annotate the Node"
	recordSwitch     task = "record the cluster's switch"
	recordLifecycles task = "record the lifecycles"
	removeOrphans    task = "remove the snapshots of deleted namespaces"
	removeRequested  task = "remove a request's snapshots"
	unshare          task = "delete a PodSnapshot from the registry"
	prefetch         task = "answer an order to prefetch"
)

// NewAgent returns an agent, which does nothing until it runs.
func NewAgent(c *Cluster) *Agent {
	return &Agent{cluster: c, store: store.Store(c.config.StoreDir), queue: NewQueue[job](time.Second, time.Minute)}
}

// SetDefaultRuntime publishes whether Rekindle's is containerd's default handler.
func (a *Agent) SetDefaultRuntime(isDefault bool) {
	a.defaultRuntime.Store(isDefault)
	a.Publish()
}

// Publish brings the Node's annotations up to date, as after a push. It does not wait.
func (a *Agent) Publish() { a.queue.Add(job{task: publish}) }

// Run works until ctx ends. Without a kubeconfig it returns at once.
func (a *Agent) Run(ctx context.Context, daemon Daemon) {
	defer a.queue.ShutDown()
	if !a.cluster.Configured() {
		return
	}
	a.daemon = daemon
	api, err := a.cluster.connect(ctx)
	if err != nil {
		if ctx.Err() == nil {
			slog.Error("the kubeconfig cannot be used", "error", err)
		}
		return
	}
	var watches sync.WaitGroup
	defer watches.Wait()
	watches.Go(func() { api.pods.run(ctx, a.podChanged) })
	watches.Go(func() { api.nodes.run(ctx, a.nodeChanged) })
	watches.Go(func() { api.classes.run(ctx, a.classChanged) })
	watches.Go(func() { api.namespaces.run(ctx, a.namespaceChanged) })
	if daemon.Sharing != nil {
		watches.Go(func() { api.owners.run(ctx, a.ownerChanged) })
	}
	const unlimited = -1 // so that slow prefetches hold up nothing else
	a.queue.Run(ctx, unlimited, a.work)
}

func (a *Agent) podChanged(_, pod *corev1.Pod) {
	if pod != nil {
		a.daemon.PodChanged(refOf(pod))
	}
}

func (a *Agent) nodeChanged(_, node *corev1.Node) {
	if node == nil {
		return
	}
	a.queue.Add(job{task: publish})
	a.queue.Add(job{task: recordLifecycles})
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
	err := a.try(ctx, j)
	if err != nil && ctx.Err() == nil {
		slog.Warn("could not "+string(j.task), "id", j.id, "error", err)
	}
	return err
}

func (a *Agent) try(ctx context.Context, j job) error {
	switch j.task {
	case recordSwitch:
		return a.cluster.recordSwitch()
	case removeOrphans:
		return a.removeOrphans(ctx)
	}
	node := a.cluster.node()
	if node == nil {
		return nil // the job is queued again when the Node appears
	}
	switch j.task {
	case label:
		return a.label(ctx, node)
	case recordLifecycles:
		return a.recordLifecycles(node)
	case removeRequested:
		return a.removeRequested(ctx, node, j.id)
	case unshare:
		return a.unshare(ctx, node, j)
	case prefetch:
		return a.prefetch(ctx, node, j.id)
	default:
		return a.publish(ctx, node)
	}
}
