// Command rekindle is Rekindle's command line.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/chart"
	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/cli"
	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/kube"
	"github.com/rekindle-dev/rekindle/install"
	"github.com/rekindle-dev/rekindle/plugin/config"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	// Progress may go to a pipe that has closed, and workloads must be resumed all the same.
	signal.Ignore(syscall.SIGPIPE)
	// A second Ctrl-C ends a command that is still cleaning up after the first.
	context.AfterFunc(ctx, stop)
	log.SetLogger(logr.Discard())

	root := cli.New(config.Path)
	// kubectl finds a plugin and its completions by these names.
	switch filepath.Base(os.Args[0]) {
	case "kubectl_complete-rekindle":
		root.SetArgs(append([]string{cobra.ShellCompRequestCmd}, os.Args[1:]...))
	case "kubectl-rekindle":
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl rekindle"}
	}
	err := root.ExecuteContext(ctx)
	stop()
	if err != nil {
		for line := range strings.SplitSeq(err.Error(), "\n") {
			fmt.Fprintln(os.Stderr, "rekindle:", kube.Plain(line))
		}
		if errors.Is(err, install.ErrRolledBack) {
			os.Exit(chart.RolledBack)
		}
		os.Exit(1)
	}
}
