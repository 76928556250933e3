// Package daemon starts the parts of rekindled, wires them together, and keeps its connection to containerd.
package daemon

import (
	"context"
	"os"
	"path/filepath"
	"sync"
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/rekindle-dev/rekindle/nri"
	"github.com/rekindle-dev/rekindle/nri/cri"
	"github.com/rekindle-dev/rekindle/nri/handoff"
	"github.com/rekindle-dev/rekindle/nri/idle"
	"github.com/rekindle-dev/rekindle/nri/kube"
	"github.com/rekindle-dev/rekindle/nri/metrics"
	"github.com/rekindle-dev/rekindle/nri/share"
	"github.com/rekindle-dev/rekindle/nri/worker"
	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
	"github.com/rekindle-dev/rekindle/plugin/capture"
	"github.com/rekindle-dev/rekindle/plugin/config"
	"github.com/rekindle-dev/rekindle/plugin/container/record"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/fingerprint"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// longestStartUp bounds the time for which systemd holds kubelet back for a daemon that cannot connect.
const longestStartUp = 10 * time.Second

type daemon struct {
	worker.Node
	agent   *kube.Agent
	workers *worker.Pool
	plugin  *nri.Plugin
	old     oldParts
	// relayStarted is when this daemon last started a relay that containerd did not then serve.
	relayStarted time.Time
}

// Run serves the node until ctx ends, and then until a capture in progress has let its container go.
// The Node is labelled once check has passed.
func Run(ctx context.Context, cfg config.Config, machine fingerprint.Node, check func(context.Context) error) error {
	d := &daemon{Node: worker.Node{Config: cfg, Records: record.Root(cfg.StateDir), Store: store.Store(cfg.StoreDir)}}
	lock, err := d.Records.Claim()
	if err != nil {
		return err
	}
	defer lock.Close()
	d.announce(link{})
	startUp := time.AfterFunc(longestStartUp, tellSystemd)
	defer startUp.Stop()
	d.CRI, err = cri.Dial(cfg.ContainerdSocket)
	if err != nil {
		return err
	}
	defer d.CRI.Close()

	recovered := make(chan struct{})
	d.Recovered = recovered
	d.Cluster = kube.New(cfg)
	d.Reporter = kube.NewReporter(d.Cluster)
	d.Metrics = metrics.New(d.Store, store.QuotaOf(cfg))
	d.Capturer = capture.New(d.Records, d.Store, store.QuotaOf(cfg))
	d.agent = kube.NewAgent(d.Cluster)
	d.Committed = d.committed
	d.workers = worker.NewPool(ctx, &d.Node)
	program, err := os.Executable()
	if err != nil {
		return err
	}
	d.Idle = idle.New(idle.Node{
		Config: cfg, Records: d.Records, CRI: d.CRI, Cluster: d.Cluster, Reporter: d.Reporter, Metrics: d.Metrics,
		Runtime: filepath.Join(filepath.Dir(program), "rekindle-runtime"), Go: d.workers.Go,
	})
	d.plugin = &nri.Plugin{Workers: d.workers, Machine: machine, Connected: d.connected}
	callbacks := kube.Daemon{Check: check, PodChanged: d.workers.PodChanged, Withdrawn: func(string) { d.workers.WakeAll() }}

	node := handoff.Node{Name: cfg.Node(), Cluster: d.Cluster, Store: d.Store, Records: d.Records, Removed: d.agent.Publish}
	var parts sync.WaitGroup
	if cfg.Registry != "" {
		d.Sharer = share.Start(ctx, share.Node{
			Config: cfg, Machine: machine, Cluster: d.Cluster, Reporter: d.Reporter, Metrics: d.Metrics,
			Ready: recovered, Pushed: d.pushed, Fetched: d.agent.Publish, Swept: d.agent.PublishRegistry,
		})
		callbacks.Sharing = d.Sharer
		parts.Go(d.Sharer.Wait)
		node.Registry = d.Sharer
	}
	d.Keeper = handoff.New(node)
	callbacks.KeptStateChanged = d.Keeper.Changed
	parts.Go(func() { d.Keeper.Run(ctx) })
	// Without the socket, starts say that the daemon does not answer.
	worker.LogFailure("serve the runtimes", d.serveRuntimes(ctx))
	if cfg.MetricsAddress != "" {
		parts.Go(func() { worker.LogFailure("serve metrics", d.Metrics.Serve(ctx, cfg.MetricsAddress)) })
	}
	parts.Go(func() { d.recover(ctx, recovered) })
	parts.Go(func() { d.agent.Run(ctx, callbacks) })
	parts.Go(func() { d.Reporter.Run(ctx) })
	d.workers.Go(d.workers.Scrub)
	d.stayConnected(ctx)
	parts.Wait()
	d.workers.Wait()
	return nil
}

// recover thaws what a daemon that died in a freeze has left frozen. It needs no containerd. Each
// container's worker then finds the phase Frozen on record, and releases the application.
func (d *daemon) recover(ctx context.Context, recovered chan<- struct{}) {
	err := d.Capturer.Recover()
	close(recovered)
	if err != nil {
		worker.LogFailure("clean up after the last daemon", err)
		thawed := func(context.Context) (bool, error) { return capture.ThawAll(d.Records) == nil, nil }
		_ = wait.PollUntilContextCancel(ctx, time.Second, false, thawed) // the next daemon goes on
	}
}

func (d *daemon) committed() {
	d.agent.Publish()
	if d.Sharer != nil {
		d.Sharer.Captured()
	}
}

func (d *daemon) pushed() {
	d.agent.Publish()
	d.workers.WakeAll()
}

func (d *daemon) connected() {
	d.relayStarted = time.Time{}
	d.announce(link{connected: true})
	tellSystemd()
	d.workers.Go(func(ctx context.Context) {
		if handler, err := d.CRI.DefaultHandler(ctx); err == nil {
			d.plugin.IsDefault.Store(handler.IsOurs)
			d.agent.SetDefaultRuntime(handler.IsOurs, handler.IsSandbox)
		}
	})
}

// link says whether the daemon gets NRI's events, or else which pod's stop it waits for.
type link struct {
	connected bool
	awaited   string
}

// announce tells the installer and the doctor.
func (d *daemon) announce(now link) {
	program, _ := os.Executable() // without it, the next install restarts the daemon
	worker.LogFailure("record the daemon's state", d.Records.WriteDaemon(record.Daemon{
		Version: exchange.ThisRelease().Version, Program: program, Config: d.Config, Connected: now.connected, Awaited: now.awaited,
	}))
}

func tellSystemd() { _, _ = systemd.SdNotify(false, systemd.SdNotifyReady) } // it need not be there
