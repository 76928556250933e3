// Package share is the daemon's side of sharing: what to push, fetch and delete, and when.
package share

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/rekindle-dev/rekindle/nri/kube"
	"github.com/rekindle-dev/rekindle/nri/metrics"
	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/config"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/fingerprint"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/registry"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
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
}

// Sharer works until its context ends.
type Sharer struct {
	Node
	ctx      context.Context
	store    store.Store
	registry *registry.Client
	work     sync.WaitGroup
	lookUps  singleflight.Group
	// turns bounds the downloads that run at once, and with them the daemon's memory.
	turns   chan struct{}
	toPush  chan struct{}
	toPrune chan struct{}

	pushes atomic.Pointer[exchange.Pushes]

	mu        sync.Mutex
	downloads map[string]*Download // by the snapshot's ID
	// reserved is the size of those that have their turn.
	reserved int64
	// spoilt holds the snapshots whose download has found them damaged, by their IDs.
	spoilt map[string]spoilage
}

type spoilage struct {
	reason.Outcome
	at time.Time
}

// Start returns a sharer for a node that has a registry.
func Start(ctx context.Context, n Node) *Sharer {
	s := &Sharer{
		Node: n, ctx: ctx, store: store.Store(n.Config.StoreDir),
		registry: &registry.Client{Config: n.Config, Sent: n.Metrics.Sent, Received: n.Metrics.Received},
		turns:    make(chan struct{}, 2), toPush: make(chan struct{}, 1), toPrune: make(chan struct{}, 1),
		downloads: map[string]*Download{}, spoilt: map[string]spoilage{},
	}
	s.notePushes()
	s.work.Go(s.keepPushing)
	s.work.Go(s.keepPruning)
	s.work.Go(s.keepSweeping)
	return s
}

// Wait returns once the context has ended, and every download has cleared up after itself.
func (s *Sharer) Wait() { s.work.Wait() }

func wake(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// await reports false once the sharer has ended. Either channel may be nil.
func (s *Sharer) await(woken <-chan struct{}, after <-chan time.Time) bool {
	select {
	case <-woken:
	case <-after:
	case <-s.ctx.Done():
	}
	return s.ctx.Err() == nil
}

// explain gives the reason RegistryUnavailable to an error that has none.
func explain(err error) reason.Outcome {
	if outcome, ok := errors.AsType[reason.Outcome](err); ok {
		return outcome
	}
	return reason.RegistryUnavailable.Because("the registry cannot be used: %.400s; `rekindle doctor` on the node checks it", err.Error())
}

func (s *Sharer) expired(m snapshot.Manifest) bool {
	return m.Expires() && (m.Expired(time.Now()) || time.Since(m.Created) > time.Duration(s.Config.RegistryExpiryHours)*time.Hour)
}

// warn tells the operator of something that concerns no pod.
func (s *Sharer) warn(outcome reason.Outcome) {
	slog.Warn("registry", "reason", outcome.Reason, "message", outcome.Message)
	if err := s.Reporter.WarnOfNode(s.ctx, outcome); err != nil {
		slog.Error("could not send an event", "error", err)
	}
}
