package nri

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/containerd/nri/pkg/stub"
)

func (d *daemon) stayConnected(socket string) {
	const retry = 100 * time.Millisecond
	var last string
	for d.ctx.Err() == nil {
		if err := d.connect(socket); d.ctx.Err() == nil && err.Error() != last {
			last = err.Error()
			slog.Warn("not connected to containerd; check that it runs with NRI enabled", "socket", socket, "error", err)
		}
		select {
		case <-time.After(retry):
		case <-d.ctx.Done():
		}
	}
}

// connect serves one connection, and says why it ended.
func (d *daemon) connect(socket string) error {
	// Late in the order, to see what other plugins have changed.
	plugin, err := stub.New(d, stub.WithPluginName("rekindle"), stub.WithPluginIdx("90"),
		stub.WithSocketPath(socket), stub.WithLogger(stubLog{}))
	if err != nil {
		return err
	}
	// Start waits for ever if containerd dies between registering the plugin and configuring it.
	const patience = 10 * time.Second
	started := make(chan error, 1)
	go func() { started <- plugin.Start(d.ctx) }()
	select {
	case err = <-started:
	case <-time.After(patience):
		err = errors.New("containerd did not configure the plugin")
	}
	if err != nil {
		return err
	}
	defer context.AfterFunc(d.ctx, plugin.Stop)()
	plugin.Wait()
	d.announce(false)
	return errors.New("the connection was closed")
}

// stubLog passes on what NRI's library has to complain of.
type stubLog struct{}

func (stubLog) Debugf(context.Context, string, ...any) {}
func (stubLog) Infof(context.Context, string, ...any)  {}
func (stubLog) Warnf(_ context.Context, format string, args ...any) {
	slog.Warn(fmt.Sprintf(format, args...))
}
func (stubLog) Errorf(_ context.Context, format string, args ...any) {
	slog.Error(fmt.Sprintf(format, args...))
}
