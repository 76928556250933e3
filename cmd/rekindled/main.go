// Command rekindled is the node daemon: an NRI plugin that prepares containers, captures them and
// reports on them.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"k8s.io/klog/v2"

	"github.com/rekindle-dev/rekindle/criu"
	"github.com/rekindle-dev/rekindle/install/doctor"
	"github.com/rekindle-dev/rekindle/nri/daemon"
	"github.com/rekindle-dev/rekindle/nri/relay"
	"github.com/rekindle-dev/rekindle/plugin/capture"
	"github.com/rekindle-dev/rekindle/plugin/config"
	"github.com/rekindle-dev/rekindle/plugin/container/record"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/fingerprint"
)

func main() {
	flag.Usage = func() {
		fmt.Fprintf(flag.CommandLine.Output(), "rekindled is Rekindle's node daemon. It reads %s.\n", config.Path)
		flag.PrintDefaults()
	}
	work := run
	flag.BoolFunc("thaw", "thaw what a daemon that has ended left frozen, and exit", func(string) error {
		work = thaw
		return nil
	})
	flag.BoolFunc(relay.Flag, "be the process that keeps the connection to containerd; rekindled starts it", func(string) error {
		work = relay.Main
		return nil
	})
	flag.BoolFunc(capture.AskerFlag, "ask a frozen container for its threads' settings; rekindled starts it", func(string) error {
		work = capture.Asker
		return nil
	})
	flag.Parse()
	if flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	slog.SetDefault(slog.New(slog.NewJSONHandler(os.Stderr, nil)))
	klog.SetSlogLogger(slog.Default())
	if err := work(); err != nil {
		slog.Error("rekindled cannot run", "error", err)
		os.Exit(1)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	cfg, err := config.Load(config.Path)
	if err != nil {
		return err
	}
	node, err := fingerprint.ReadNode(criuVersion(ctx, cfg.CRIU))
	if err != nil {
		return err
	}
	return daemon.Run(ctx, cfg, node, func(ctx context.Context) error { return doctor.Node(ctx).Err() })
}

func thaw() error {
	cfg, _ := config.Load(config.Path) // a mistake elsewhere in it must not keep a container frozen
	records := record.Root(cfg.StateDir)
	return errors.Join(capture.ThawAll(records), capture.ReturnGPUs(records))
}

// criuVersion does not stop the daemon, which must release waiting applications even without CRIU.
func criuVersion(ctx context.Context, path string) string {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	version, err := criu.Version(ctx, path)
	if err != nil {
		slog.Error("captures and restores may fail; set criu in "+config.Path, "error", err)
	}
	return version
}
