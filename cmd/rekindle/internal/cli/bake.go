package cli

import (
	"cmp"
	"context"
	"errors"
	"io"

	"github.com/spf13/cobra"

	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/bake"
	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/kube"
	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/snapshot"
	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/workload"
)

func bakeCommand() *cobra.Command {
	cmd := newClusterCommand(&cobra.Command{
		Use:   "bake WORKLOAD",
		Short: "Make a workload's snapshot ahead of time",
		Long: `Run a workload's pod template once, as a Job that no Service or ReplicaSet selects, wait for its
capture, and remove the Job. The workload's own pods on that node then start from the snapshot.
The Job's pod is the real application. It gets no postCheckpoint, so one that waits for that takes no work.`,
		Example: `  kubectl rekindle bake deployment/web --timeout 10m

  # The next release, before it is applied
  kubectl rekindle bake -f web.yaml --node node-2`,
		Args: needs(0, 1),
	})
	cmd.addTimeoutFlag()
	var options bake.Options
	cmd.Flags().StringVar(&options.Name, "name", "",
		"make a PodSnapshot of this name (default: the one in rekindle.dev/restore-from, if any)")
	cmd.Flags().StringVar(&options.Node, "node", "", "run on this node (default: the scheduler's choice)")
	files := manifestFlag(cmd)
	cmd.ValidArgsFunction = cmd.completeWorkloads(withTemplates)

	return cmd.runs(func(ctx context.Context, c *kube.Cluster, args []string) (err error) {
		if len(args)+len(*files) == 0 {
			return needs(1, 1)(cmd.Command, args)
		}
		var w workload.Workload
		if len(*files) > 0 {
			w, options.Manifests, err = cmd.oneFromManifests(*files, args)
		} else {
			w, err = workload.Find(ctx, c, args[0], cmd.namespace())
		}
		if err != nil {
			return err
		}
		stored, err := bake.Bake(ctx, c, w, options)
		if len(stored) > 0 {
			err = errors.Join(err, write(cmd.Command, stored, storedTable))
		}
		return err
	})
}

func storedTable(w io.Writer, stored []snapshot.Stored) {
	row(w, "NAME", "CONTAINER", "NODE", "ID", "SIZE", "REGISTRY")
	for _, s := range stored {
		row(w, cmp.Or(s.Name, "-"), s.Container, s.Node, s.ID, mebibytes(s.Bytes), cmp.Or(string(s.Registry), "-"))
	}
}
