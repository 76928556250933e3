// Package share is the daemon's side of sharing: what to push, fetch and delete, and when.
package share

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/sync/singleflight"
	expiring "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/tools/cache"

	"github.com/rekindle-dev/rekindle/nri/kube"
	"github.com/rekindle-dev/rekindle/nri/metrics"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/config"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/fingerprint"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/registry"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

const (
	downloadsAtOnce          = 2
	firstRetry, longestRetry = 2 * time.Second, 10 * time.Minute
)

// Node is what a sharer needs of the daemon.
type Node struct {
	Config   config.Config
	Machine  fingerprint.Node
	Cluster  *kube.Cluster
	Reporter *kube.Reporter
	Metrics  *metrics.Metrics
	// Ready is closed once the last daemon's drafts are gone.
	Ready <-chan struct{}
	// Pushed is called when a push has ended, well or not.
	Pushed func()
	// Fetched is called when a download has ended.
	Fetched func()
	// Swept is given all that a sweep has left in the registry.
	Swept func(context.Context, []store.Snapshot) error
}

// Sharer works until its context ends.
type Sharer struct {
	Node
	ctx      context.Context
	store    store.Store
	registry *registry.Client
	work     sync.WaitGroup
	lookUps  singleflight.Group
	pushes   kube.Queue[cache.ObjectName] // the namespace and ID of a snapshot
	chores   kube.Queue[chore]
	// slots bounds the downloads that run at once, and with them the daemon's memory.
	slots *semaphore.Weighted
	// reserved is the size of the downloads that have a slot.
	reserved atomic.Int64
	// damaged holds the errors of the downloads that have found a snapshot damaged, by its ID.
	damaged *expiring.Expiring
	// confirmed holds the IDs of the snapshots that were seen in the registry lately.
	confirmed *expiring.Expiring
	trust     trust
	// rejectedSweep is when the registry last rejected a sweep's writes. Only the chore sweep uses it.
	rejectedSweep time.Time

	mu        sync.Mutex
	downloads map[string]*download // by the snapshot's ID
}

// chore is a pass over the whole store or registry.
type chore int

const (
	queuePushes chore = iota
	prune
	sweep
	watchKeys
	forgetRefusals
)

// Start returns a sharer for a node that has a registry.
func Start(ctx context.Context, n Node) *Sharer {
	s := &Sharer{
		Node: n, ctx: ctx, store: store.Store(n.Config.StoreDir),
		registry: &registry.Client{
			Config:   n.Config,
			Sent:     func(bytes int64) { n.Metrics.Sent.Add(float64(bytes)) },
			Received: func(bytes int64) { n.Metrics.Received.Add(float64(bytes)) },
		},
		pushes:    kube.NewQueue[cache.ObjectName](firstRetry, longestRetry),
		chores:    kube.NewQueue[chore](firstRetry, longestRetry),
		slots:     semaphore.NewWeighted(downloadsAtOnce),
		damaged:   expiring.NewExpiring(),
		confirmed: expiring.NewExpiring(),
		downloads: map[string]*download{},
	}
	s.registry.Left = func(refusal error) { _ = s.report(refusal) } // a refusal is no error
	s.chores.Add(forgetRefusals)
	s.chores.Add(watchKeys)
	s.chores.AddAfter(sweep, rand.N(2*time.Second))
	s.work.Go(func() { s.pushes.Run(ctx, 1, s.pushIfDue) })
	s.work.Go(func() { s.chores.Run(ctx, kube.Unlimited, s.do) })
	return s
}

func (s *Sharer) do(ctx context.Context, c chore) error {
	switch c {
	case queuePushes:
		s.queuePushes()
	case sweep:
		s.sweep(ctx)
	case prune:
		return s.prune()
	case watchKeys:
		return s.watchKeys()
	case forgetRefusals:
		s.forgetRefusals()
	}
	return nil
}

// Wait returns once the context has ended, and every download has cleared up after itself.
func (s *Sharer) Wait() { s.work.Wait() }

// awaitReady waits until the last daemon's drafts are gone, or a new one would go with them.
func (s *Sharer) awaitReady() error {
	select {
	case <-s.Ready:
	case <-s.ctx.Done():
	}
	return s.ctx.Err()
}

// explain gives the reason RegistryUnavailable to an error that has none.
func explain(err error) error {
	if errors.As(err, &reason.Outcome{}) {
		return err
	}
	return reason.RegistryUnavailable.Because("the registry cannot be used: %.400s; `rekindle doctor` on the node checks it",
		err.Error())
}

func (s *Sharer) expired(m snapshot.Manifest) bool {
	return m.Expires() && (m.Expired(time.Now()) || time.Since(m.Created) > time.Duration(s.Config.RegistryExpiryHours)*time.Hour)
}

// ended reports whether no node restores the registry's snapshot any more.
func (s *Sharer) ended(e *registry.Entry) bool {
	return s.expired(e.Manifest) || s.Cluster.Revoked(e.Namespace, e.ID)
}

func outcomeOf(err error) reason.Outcome { return reason.Of(explain(err), "") }

// warn tells the operator of something that concerns no pod.
func (s *Sharer) warn(outcome reason.Outcome) {
	slog.Warn("registry", "reason", outcome.Reason, "message", outcome.Message)
	if err := s.Reporter.WarnOfNode(s.ctx, outcome); err != nil {
		slog.Error("could not send an event", "error", err)
	}
}
