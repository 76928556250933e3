package nri

import (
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
		d.agent.SetDefaultRuntime(isDefault)
	}
}
