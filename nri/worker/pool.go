// Package worker follows each container from its creation to its removal, in a goroutine of its own.
//
// A worker turns what it sees into events for package phase, records the state that comes back, and
// then runs the effects. It decides no transition itself. NRI's events only wake it: what it acts on
// comes from CRI, the pod and the container's records.
package worker

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rekindle-dev/rekindle/nri/cri"
	"github.com/rekindle-dev/rekindle/nri/handoff"
	"github.com/rekindle-dev/rekindle/nri/idle"
	"github.com/rekindle-dev/rekindle/nri/kube"
	"github.com/rekindle-dev/rekindle/nri/metrics"
	"github.com/rekindle-dev/rekindle/nri/share"
	"github.com/rekindle-dev/rekindle/plugin/capture"
	"github.com/rekindle-dev/rekindle/plugin/config"
	"github.com/rekindle-dev/rekindle/plugin/container/record"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// Node is what the daemon's workers and NRI handlers share.
type Node struct {
	Config   config.Config
	Records  record.Root
	Store    store.Store
	CRI      cri.Client
	Cluster  *kube.Cluster
	Reporter *kube.Reporter
	Metrics  *metrics.Metrics
	Capturer *capture.Capturer
	// Sharer is nil without a registry.
	Sharer *share.Sharer
	Keeper *handoff.Keeper
	Idle   *idle.Pods
	// Committed is called when the store has a new snapshot.
	Committed func()
	// Recovered is closed once no CRIU of an earlier daemon is at work.
	Recovered <-chan struct{}
}

// Pool holds a node's workers.
type Pool struct {
	*Node
	// ctx ends when the daemon stops.
	ctx     context.Context
	began   time.Time
	running sync.WaitGroup
	// preloads and scrubs hold the IDs of the snapshots that are being read into the page cache, and checked.
	preloads, scrubs sync.Map
	// settled holds the IDs of the damaged snapshots whose wrong clones have been ended.
	settled sync.Map

	// adopted is set once the containers that were there at the daemon's start have their workers.
	adopted atomic.Bool

	mu      sync.Mutex
	workers map[string]*Worker // by container ID
	stops   map[kube.PodRef]*stop
}

// NewPool returns a pool whose workers run until ctx ends.
func NewPool(ctx context.Context, node *Node) *Pool {
	return &Pool{Node: node, ctx: ctx, began: time.Now(), workers: map[string]*Worker{}, stops: map[kube.PodRef]*stop{}}
}

// Go runs work in the background. A panic in it is logged, and does not end the daemon.
func (p *Pool) Go(work func(ctx context.Context)) {
	p.running.Go(func() { guard(func() { work(p.ctx) }) })
}

// Wait returns once the pool's context has ended, and no container is left frozen.
func (p *Pool) Wait() { p.running.Wait() }

// Start gives a container its worker.
func (p *Pool) Start(plan record.Plan, created time.Time) {
	w := newWorker(p, plan, created)
	for _, older := range p.inPod(w.pod) {
		if older.name == w.name {
			older.replace()
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.workers[w.id] = w
	p.Go(func(context.Context) { w.run() })
}

// Adopted says that every container from before the daemon's start has its worker.
func (p *Pool) Adopted() { p.adopted.Store(true) }

// Find returns a container's worker, if it has one.
func (p *Pool) Find(containerID string) (*Worker, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	w, found := p.workers[containerID]
	return w, found
}

func (p *Pool) all() []*Worker {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Collect(maps.Values(p.workers))
}

func (p *Pool) inPod(pod kube.PodRef) []*Worker {
	return slices.DeleteFunc(p.all(), func(w *Worker) bool { return w.pod != pod })
}

// HadContainer reports whether the pod has, or has had, another container of that name.
func (p *Pool) HadContainer(pod kube.PodRef, name, containerID string) bool {
	return slices.ContainsFunc(p.inPod(pod), func(w *Worker) bool { return w.name == name && w.id != containerID })
}

// WakeAll makes every worker look again.
func (p *Pool) WakeAll() {
	for _, w := range p.all() {
		w.Wake()
	}
}

// PodChanged makes a pod's workers look again.
func (p *Pool) PodChanged(ref kube.PodRef) {
	p.Reporter.Changed(ref)
	p.Idle.Changed(ref)
	workers := p.inPod(ref)
	for _, w := range workers {
		w.Wake()
	}
	if len(workers) == 0 && len(requestsOn(p.Cluster.Pod(ref))) > 0 {
		p.Go(func(ctx context.Context) { p.refuseIfNotOptedIn(ctx, ref) })
	}
}

// recovering turns a panic into an error. A pod's memory is parsed here, and a bug in that must cost only its capture.
func recovering(work func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			slog.Error("recovered from a panic", "panic", p, "stack", string(debug.Stack()))
			err = fmt.Errorf("a bug in Rekindle, please report it: %v", p)
		}
	}()
	return work()
}

// guard is recovering for work that has no error to return.
func guard(work func()) {
	_ = recovering(func() error { // it has been logged
		work()
		return nil
	})
}

// LogFailure logs an error that leaves nothing else to do. doing completes "could not".
func LogFailure(doing string, err error) {
	if err != nil {
		slog.Error("could not "+doing, "error", err)
	}
}
