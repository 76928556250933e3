package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"time"

	"github.com/containerd/nri/pkg/stub"
	"k8s.io/apimachinery/pkg/util/wait"
)

// configurePatience bounds the stub's Start, which waits for ever if containerd dies before it configures the plugin.
const configurePatience = 10 * time.Second

func (d *daemon) stayConnected(ctx context.Context) {
	const retry = 100 * time.Millisecond
	var logged string
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		err := connect(ctx, d.Config.NRISocket, d.plugin)
		if err == nil {
			d.announce(false)
			err = errors.New("the connection was closed")
		}
		if ctx.Err() == nil && err.Error() != logged {
			logged = err.Error()
			slog.Warn("not connected to containerd; check that it runs with NRI enabled", "socket", d.Config.NRISocket, "error", err)
		}
	}, retry)
}

// connect serves one connection, and returns nil if the plugin was registered until that closed.
func connect(ctx context.Context, socket string, handlers stub.SynchronizeInterface) error {
	conn, err := net.Dial("unix", socket)
	if err != nil {
		return err
	}
	// Or a containerd that was only slow would have the plugin twice.
	defer conn.Close()
	// Late in the order, to see what other plugins have changed.
	plugin, err := stub.New(handlers, stub.WithPluginName("rekindle"), stub.WithPluginIdx("90"),
		stub.WithConnection(conn), stub.WithLogger(stubLog{}))
	if err != nil {
		return err
	}
	started := make(chan error, 1)
	go func() { started <- plugin.Start(ctx) }()
	select {
	case err = <-started:
	case <-time.After(configurePatience):
		err = errors.New("containerd did not configure the plugin")
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, plugin.Stop)()
	plugin.Wait()
	return nil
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
