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
	reporter *kube.Reporter
	metrics  *metrics.Metrics
	capturer *capture.Capturer
	// sharer is nil without a registry.
	sharer         *share.Sharer
	pushes         atomic.Pointer[exchange.Pushes]
	registrySlowAt atomic.Pointer[time.Time]
	// orders holds the keys of the Node's annotations that are being carried out.
	orders sync.Map
	// preloads holds the IDs of the snapshots that are being read into the page cache.
	preloads sync.Map
	// recovered is closed once nothing is frozen that an earlier daemon froze.
	recovered             chan struct{}
	nodeWoken, labelWoken wakeUp
	// isDefault is set while Rekindle's is containerd's default handler.
	isDefault atomic.Bool

	work  sync.WaitGroup
	mu    sync.Mutex
	gates map[string]*gate // by container ID
	// withdrawn holds the requests whose snapshots have been ordered away, and when.
	withdrawn map[string]time.Time
}

// Run serves the node until ctx ends, and then until a capture in progress has let its container go.
// The Node is labelled once check has passed.
func Run(ctx context.Context, cfg config.Config, node fingerprint.Node, check func(context.Context) error) error {
	d := &daemon{
		ctx: ctx, config: cfg, nodeName: cfg.Node(), node: node, state: record.Root(cfg.StateDir), store: store.Store(cfg.StoreDir),
		cluster: kube.New(cfg.Kubeconfig, cfg.Node()), recovered: make(chan struct{}), gates: map[string]*gate{},
		nodeWoken: newWakeUp(), labelWoken: newWakeUp(), withdrawn: map[string]time.Time{},
	}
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

	if cfg.Registry != "" {
		// Without the socket, starts say that the registry is unavailable.
		logFailure("serve the runtimes", d.startSharing())
	}
	d.work.Go(func() {
		defer close(d.recovered)
		logFailure("clean up after the last daemon", d.capturer.Recover())
	})
	d.work.Go(func() { d.cluster.Run(ctx, d.podChanged, d.nodeWoken.send) })
	d.work.Go(d.serveNode)
	d.work.Go(d.keepNamespaces)
	d.work.Go(func() { d.keepLabel(check) })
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
