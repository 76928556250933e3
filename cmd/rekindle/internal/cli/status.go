package cli

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/inventory"
	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/kube"
	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/overview"
	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/workload"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/v1alpha1"
)

func statusCommand() *cobra.Command {
	cmd := newClusterCommand(&cobra.Command{
		Use:   "status [WORKLOAD...]",
		Short: "List workloads with their snapshots, and the time that those have saved",
		Long: `List the workloads that opted in or are suspended, with their snapshots, their restored and cold
pods, and how much sooner than the median cold start the restored ones were Ready.`,
		Example: `  kubectl rekindle status -A
  kubectl rekindle status deployment/web -o json`,
	})
	all := cmd.Flags().BoolP("all-namespaces", "A", false, "cover every namespace")
	cmd.ValidArgsFunction = cmd.completeWorkloads(withTemplates)

	return cmd.runs(func(ctx context.Context, c *kube.Cluster, args []string) error {
		workloads, err := cmd.find(ctx, c, args, *all)
		if err != nil {
			return err
		}
		if len(args) == 0 {
			workloads = slices.DeleteFunc(workloads, func(w workload.WithPods) bool { return !overview.Concerns(w.Workload) })
		}
		var list v1alpha1.PodSnapshotList
		if len(workloads) == 0 {
			cmd.PrintErrln("no workload here has opted in; `rekindle explain` says what each would need")
		} else if err := c.ListIfInstalled(ctx, &list, client.InNamespace(commonNamespace(workloads))); err != nil {
			return err
		}
		var stored []inventory.Snapshot
		if len(workloads) > 0 {
			stored = readStored(ctx, c, commonNamespace(workloads))
		}
		summaries := make([]overview.Summary, len(workloads))
		for i, w := range workloads {
			summaries[i] = overview.Summarize(w, list.Items, stored)
		}
		return write(cmd.Command, summaries, summaryTable)
	})
}

// readStored returns nil unless every node lists its snapshots.
func readStored(ctx context.Context, c *kube.Cluster, namespace string) []inventory.Snapshot {
	stored, err := inventory.Read(ctx, c, namespace)
	if old := inventory.OldNodes(ctx, c); err == nil && len(old) > 0 {
		err = fmt.Errorf("the release on %s lists none", few(old))
	}
	if err != nil {
		c.Say("status", "only the snapshots of present pods are counted: %v", err)
		return nil
	}
	return stored
}

func summaryTable(w io.Writer, summaries []overview.Summary) {
	if len(summaries) > 0 {
		row(w, "NAMESPACE", "WORKLOAD", "STATE", "READY", "RESTORED", "COLD", "SNAPSHOTS", "SIZE", "TIME SAVED", "PUSHED", "FETCHED")
	}
	for _, s := range summaries {
		var bytes int64
		registry := map[reason.Reason]int{}
		for _, stored := range s.Snapshots {
			bytes += stored.Bytes
			registry[stored.Registry]++
		}
		saved := time.Duration(s.SecondsSaved * float64(time.Second)).Round(100 * time.Millisecond).String()
		if s.Estimated {
			saved = "~" + saved
		}
		row(w, s.Namespace, s.String(), string(s.State), fmt.Sprintf("%d/%d", s.Ready, s.Replicas),
			fmt.Sprint(s.Restored), fmt.Sprint(s.Cold), fmt.Sprint(len(s.Snapshots)),
			mebibytes(bytes), saved, fmt.Sprint(registry[reason.Pushed]), fmt.Sprint(registry[reason.Fetched]))
	}
}
