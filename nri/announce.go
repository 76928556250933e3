package nri

import (
	"context"
	"log/slog"
	"os"
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"

	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
	"github.com/rekindle-dev/rekindle/plugin/container/record"
)

// longestStartUp bounds the time for which systemd holds kubelet back for a daemon that cannot connect.
const longestStartUp = 10 * time.Second

func tellSystemd() { _, _ = systemd.SdNotify(false, systemd.SdNotifyReady) } // it need not be there

// announce tells the node whether the daemon gets NRI's events.
func (d *daemon) announce(connected bool) {
	program, _ := os.Executable() // without it, the next install restarts the daemon
	logFailure("record the daemon's state", d.state.WriteDaemon(record.Daemon{
		Version: exchange.ThisRelease().Version, Program: program, Config: d.config, Connected: connected,
	}))
	if connected {
		tellSystemd()
		d.work.Go(d.learnDefault)
	}
}

func (d *daemon) learnDefault() {
	isDefault, err := d.cri.IsDefault(d.ctx)
	if err == nil {
		d.isDefault.Store(isDefault)
		d.nodeWoken.send()
	}
}

// keepLabel labels the Node once the node's checks pass. It leaves the label if they fail later:
// pods then start cold, while without it they could not be scheduled, and a DaemonSet's would be deleted.
func (d *daemon) keepLabel(check func(context.Context) error) {
	const first, longest = time.Second, time.Minute
	var lastFailure string
	for pause, next := first, (<-chan time.Time)(nil); ; {
		woken := d.labelWoken
		if next != nil {
			woken = nil
		}
		select {
		case <-woken:
		case <-next:
		case <-d.ctx.Done():
			return
		}
		next = nil
		if node := d.cluster.Node(); node == nil || node.Labels[exchange.ReadyLabel] == "true" {
			continue
		}
		err := check(d.ctx)
		if err == nil {
			err = d.cluster.LabelNode(d.ctx)
		}
		if err != nil && err.Error() != lastFailure && d.ctx.Err() == nil {
			lastFailure = err.Error()
			slog.Warn("the Node is not labelled yet; `rekindle doctor` has the fix", "error", err)
		}
		next, pause = time.After(pause), min(2*pause, longest)
	}
}
