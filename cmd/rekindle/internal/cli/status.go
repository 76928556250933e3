package cli

import (
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/overview"
	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/workload"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/v1alpha1"
)

func allNamespacesFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().BoolP("all-namespaces", "A", false, "cover every namespace")
}

func statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status [WORKLOAD...]",
		Short: "List workloads with their snapshots, and the time that those have saved",
		Long: `List the workloads that opted in or are suspended, with their snapshots, their restored and cold
pods, and the start-up time that the restored ones have saved.`,
		Example: `  kubectl rekindle status -A
  kubectl rekindle status deployment/web -o json`,
	}
	a, output, all := accessFlags(cmd), outputFlag(cmd), allNamespacesFlag(cmd)
	cmd.ValidArgsFunction = a.completeWorkloads(append(scalable, workload.CronJob)...)

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c, err := a.connect(cmd)
		if err != nil {
			return err
		}
		workloads, err := a.find(cmd.Context(), c, args, *all)
		if err != nil {
			return err
		}
		workloads = slices.DeleteFunc(workloads, func(w workload.WithPods) bool { return len(args) == 0 && !overview.Concerns(w.Workload) })
		var list v1alpha1.PodSnapshotList
		if len(workloads) == 0 {
			cmd.PrintErrln("no workload here has opted in; `rekindle explain` says what each would need")
		} else if err := c.ListIfInstalled(cmd.Context(), &list, client.InNamespace(commonNamespace(workloads))); err != nil {
			return err
		}
		named := map[string][]v1alpha1.PodSnapshot{} // by namespace
		for _, s := range list.Items {
			named[s.Namespace] = append(named[s.Namespace], s)
		}
		summaries := make([]overview.Summary, len(workloads))
		for i, w := range workloads {
			summaries[i] = overview.Summarize(w, named[w.Namespace])
		}
		return write(cmd, output, summaries, summaryTable)
	}
	return cmd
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
		saved := time.Duration(s.SecondsSaved * float64(time.Second)).Round(100 * time.Millisecond)
		row(w, s.Namespace, s.String(), string(s.State), fmt.Sprintf("%d/%d", s.Ready, s.Replicas),
			fmt.Sprint(s.Restored), fmt.Sprint(s.Cold), fmt.Sprint(len(s.Snapshots)),
			mebibytes(bytes), saved.String(), fmt.Sprint(registry[reason.Pushed]), fmt.Sprint(registry[reason.Fetched]))
	}
}
