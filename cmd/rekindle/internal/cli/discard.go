package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/spf13/cobra"

	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/inventory"
	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/kube"
	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/workload"
	"github.com/rekindle-dev/rekindle/plugin/api/v1alpha1"
)

func discardCommand() *cobra.Command {
	cmd := newClusterCommand(&cobra.Command{
		Use:   "discard KIND/NAME...",
		Short: "Give up the kept state of pods, so that their successors start cold",
		Long: `Give up the state that stopped pods have left, for good. A pod that waits for it starts cold at kubelet's next try.
Name a pod, a Deployment, or a StatefulSet for all its pods. Volumes, and pods that run, are left as they are.`,
		Example: `  kubectl rekindle discard pod/notebook-0
  kubectl rekindle discard deployment/sandbox`,
		Args: needs(1, math.MaxInt),
	})
	cmd.ValidArgsFunction = cmd.completeWorkloads([]workload.Kind{workload.Deployment, workload.StatefulSet, workload.Pod})
	return cmd.runs(func(ctx context.Context, c *kube.Cluster, names []string) (err error) {
		// All are found first, so that one wrong name changes nothing.
		var states []v1alpha1.KeptState
		for _, name := range names {
			ref, err := workload.ParseRef(name, cmd.namespace())
			if err != nil {
				return err
			}
			if ref.Kind == "" {
				return fmt.Errorf("give the kind of %q too, as in pod/%[1]s", ref.Name)
			}
			found, err := inventory.FindStates(ctx, c, ref)
			if err != nil {
				return err
			}
			states = append(states, found...)
		}
		done := []inventory.Discarded{}
		for _, state := range states {
			discarded, failure := inventory.Discard(ctx, c, state)
			if failure == nil {
				done = append(done, discarded)
			}
			err = errors.Join(err, failure)
		}
		return errors.Join(err, write(cmd.Command, done, writeDiscarded))
	})
}

func writeDiscarded(w io.Writer, done []inventory.Discarded) {
	for _, d := range done {
		row(w, fmt.Sprintf("the state %s of %s in %s, of %s, is discarded", d.Name, d.Workload, d.Namespace, mebibytes(d.Bytes)))
	}
}
