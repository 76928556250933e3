// Command rekindle is Rekindle's command line.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/cli"
	"github.com/rekindle-dev/rekindle/plugin/config"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	err := cli.New(config.Path).ExecuteContext(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "rekindle:", err)
		os.Exit(1)
	}
}
