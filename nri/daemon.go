// Package nri is the node daemon's NRI plugin. Its handlers only decide and record: they write a
// plan for each container of a pod that opted in, and leave the slow work to that container's gate.
package nri

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rekindle-dev/rekindle/nri/cri"
	"github.com/rekindle-dev/rekindle/nri/kube"
	"github.com/rekindle-dev/rekindle/nri/metrics"
	"github.com/rekindle-dev/rekindle/nri/share"
	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
	"github.com/rekindle-dev/rekindle/plugin/capture"
	"github.com/rekindle-dev/rekindle/plugin/config"
	"github.com/rekindle-dev/rekindle/plugin/container/record"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/fingerprint"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

type daemon struct {
	// ctx ends when the daemon stops. Gates outlive the request that starts them.
	ctx      context.Context
	config   config.Config
	nodeName string
	node     fingerprint.Node
	state    record.Root
	store    store.Store
	cri      cri.Client
	cluster  *kube.Cluster
	agent    *kube.Agent
	reporter *kube.Reporter
	metrics  *metrics.Metrics
	capturer *capture.Capturer
	// sharer is nil without a registry.
	sharer         *share.Sharer
	registrySlowAt atomic.Pointer[time.Time]
	// preloads holds the IDs of the snapshots that are being read into the page cache.
	preloads sync.Map
	// recovered is closed once nothing is frozen that an earlier daemon froze.
	recovered chan struct{}
	// isDefault is set while Rekindle's is containerd's default handler.
	isDefault atomic.Bool

	work  sync.WaitGroup
	mu    sync.Mutex
	gates map[string]*gate // by container ID
}

// Run serves the node until ctx ends, and then until a capture in progress has let its container go.
// The Node is labelled once check has passed.
func Run(ctx context.Context, cfg config.Config, node fingerprint.Node, check func(context.Context) error) error {
	d := &daemon{
		ctx: ctx, config: cfg, nodeName: cfg.Node(), node: node, state: record.Root(cfg.StateDir), store: store.Store(cfg.StoreDir),
		cluster: kube.New(cfg), recovered: make(chan struct{}), gates: map[string]*gate{},
	}
	d.agent = kube.NewAgent(d.cluster)
	lock, err := d.state.Claim()
	if err != nil {
		return err
	}
	defer lock.Close()
	d.announce(false)
	defer time.AfterFunc(longestStartUp, tellSystemd).Stop()
	if d.cri, err = cri.Dial(cfg.ContainerdSocket); err != nil {
		return err
	}
	defer d.cri.Close()
	d.reporter, d.metrics = kube.NewReporter(d.cluster), metrics.New(d.store)
	d.capturer = capture.New(d.state, d.store, store.QuotaOf(cfg))

	callbacks := kube.Daemon{Check: check, PodChanged: d.podChanged, Withdrawn: func(string) { d.wakeGates() }}
	if cfg.Registry != "" {
		d.sharer = share.Start(ctx, share.Node{
			Config: cfg, Machine: node, Cluster: d.cluster, Reporter: d.reporter, Metrics: d.metrics, Ready: d.recovered,
			Pushed: func() {
				d.agent.Publish()
				d.wakeGates()
			},
		})
		d.work.Go(d.sharer.Wait)
		callbacks.Sharing = d.sharer
		// Without the socket, starts say that the registry is unavailable.
		logFailure("serve the runtimes", d.serveFetches())
	}
	d.work.Go(func() {
		defer close(d.recovered)
		logFailure("clean up after the last daemon", d.capturer.Recover())
	})
	d.work.Go(func() { d.agent.Run(ctx, callbacks) })
	d.work.Go(func() { d.reporter.Run(ctx) })
	if cfg.MetricsAddress != "" {
		d.work.Go(func() { logFailure("serve metrics", d.metrics.Serve(ctx, cfg.MetricsAddress)) })
	}
	d.stayConnected(cfg.NRISocket)
	d.work.Wait()
	return nil
}

func (d *daemon) podChanged(ref kube.PodRef) {
	d.reporter.Changed(ref)
	d.mu.Lock()
	defer d.mu.Unlock()
	gated := false
	for _, g := range d.gates {
		if g.pod == ref {
			gated = true
			g.wake()
		}
	}
	if pod := d.cluster.Pod(ref); !gated && pod != nil && len(exchange.Requests(string(pod.UID), pod.Annotations)) > 0 {
		d.work.Go(func() { d.refuseStranger(ref) })
	}
}

func (d *daemon) wakeGates() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, g := range d.gates {
		g.wake()
	}
}

// wakeUp tells one goroutine to look again. Several that come at once count as one.
type wakeUp chan struct{}

func newWakeUp() wakeUp { return make(wakeUp, 1) }

func (w wakeUp) send() {
	select {
	case w <- struct{}{}:
	default:
	}
}

func logFailure(doing string, err error) {
	if err != nil {
		slog.Error("could not "+doing, "error", err)
	}
}
