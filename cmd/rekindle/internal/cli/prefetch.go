package cli

import (
	"context"
	"errors"
	"io"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/kube"
	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/prefetch"
)

func prefetchCommand() *cobra.Command {
	cmd := newClusterCommand(&cobra.Command{
		Use:   "prefetch SNAPSHOT|WORKLOAD",
		Short: "Put a snapshot on nodes ahead of time",
		Long: `Have nodes fetch a snapshot from the registry, and wait until they have it. Give the snapshot's name,
or a workload as KIND/NAME for the snapshots that its next pod would restore.`,
		Example: `  kubectl rekindle prefetch warm --node node-2
  kubectl rekindle prefetch deployment/web -l pool=inference`,
		Args: needs(1, 1),
	})
	cmd.addTimeoutFlag()
	names := cmd.Flags().StringSlice("node", nil, "the `nodes` to put it on")
	selection := cmd.Flags().StringP("selector", "l", "", "put it on the nodes with these `labels`")
	all := cmd.Flags().Bool("all-nodes", false, "put it on every node that has a registry")
	cmd.MarkFlagsOneRequired("node", "selector", "all-nodes")
	cmd.ValidArgsFunction = cmd.completeWorkloads(withTemplates)

	return cmd.runs(func(ctx context.Context, c *kube.Cluster, args []string) (err error) {
		var selector labels.Selector
		if *all || *selection != "" {
			if selector, err = labels.Parse(*selection); err != nil {
				return err
			}
		}
		nodes, err := prefetch.Choose(ctx, c, *names, selector)
		if err != nil {
			return err
		}
		want, err := prefetch.Resolve(ctx, c, cmd.namespace(), args[0])
		if err != nil {
			return err
		}
		results, err := prefetch.Run(ctx, c, want, nodes)
		if len(results) > 0 {
			err = errors.Join(err, write(cmd.Command, results, prefetchTable))
		}
		return err
	})
}

func prefetchTable(w io.Writer, results []prefetch.Result) {
	row(w, "NODE", "RESULT", "DETAIL")
	for _, r := range results {
		row(w, r.Node, string(r.Reason), r.Message)
	}
}
