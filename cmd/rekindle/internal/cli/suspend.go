package cli

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/kube"
	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/suspend"
)

const aboutStages = `

A stage is one argument, with commas between its Deployments, StatefulSets, DaemonSets and pods, which go
side by side. Each is KIND/NAME or NAMESPACE/KIND/NAME. A run that was cut off can be repeated.`

func suspendCommand() *cobra.Command {
	cmd := newClusterCommand(&cobra.Command{
		Use:   "suspend STAGE...",
		Short: "Take workloads to zero in order, with a snapshot to come back from",
		Long: `Look for the snapshot of each workload that opted in. Then take each stage to zero, and wait for
its pods to go. This discards the pods' memory, writable layers and emptyDirs: resume starts new
pods from the snapshot, which is of a fresh start. Pods with rekindle.dev/keep-state lose nothing,
and go on where they were.` + aboutStages,
		Example: `  kubectl rekindle suspend deploy/web,deploy/api statefulset/db
  kubectl rekindle suspend -f stages.yaml`,
	})
	options := suspendFlags(cmd)
	return cmd.runsStages(func(ctx context.Context, c *kube.Cluster, stages suspend.Stages) (suspend.Discards, error) {
		return suspend.Suspend(ctx, c, stages, *options)
	})
}

func resumeCommand() *cobra.Command {
	cmd := newClusterCommand(&cobra.Command{
		Use:   "resume STAGE...",
		Short: "Bring suspended workloads back, in reverse order",
		Long: `Give each stage its earlier size back, the last first, and wait for its rollout. Write the stages
as for suspend.` + aboutStages,
		Example: `  kubectl rekindle resume deploy/web,deploy/api statefulset/db
  kubectl rekindle resume -f stages.yaml`,
	})
	return cmd.runsStages(func(ctx context.Context, c *kube.Cluster, stages suspend.Stages) (suspend.Discards, error) {
		return nil, suspend.Resume(ctx, c, stages)
	})
}

func suspendFlags(cmd *clusterCommand) *suspend.Options {
	var options suspend.Options
	flags := cmd.Flags()
	flags.BoolVar(&options.AllowCold, "allow-cold", false, "suspend a workload even if its pods cannot be captured or kept")
	flags.BoolVar(&options.IgnoreAutoscalers, "ignore-autoscalers", false, "suspend a workload even if an HPA or KEDA scales it")
	return &options
}

func (cmd *clusterCommand) runsStages(
	run func(context.Context, *kube.Cluster, suspend.Stages) (suspend.Discards, error),
) *cobra.Command {
	cmd.addTimeoutFlag()
	file := cmd.Flags().StringP("filename", "f", "", "a `file` of stages, or - for standard input")
	cmd.ValidArgsFunction = cmd.completeWorkloads(suspend.Kinds)
	return cmd.runs(func(ctx context.Context, c *kube.Cluster, args []string) error {
		stages, err := cmd.readStages(args, *file)
		if err != nil {
			return err
		}
		discards, err := run(ctx, c, stages)
		if err != nil && !errors.Is(err, suspend.ErrUnchanged) {
			err = fmt.Errorf("%w\nthe workloads are left as listed; repeat the command to go on", err)
		}
		return errors.Join(err, write(cmd.Command, suspend.Survey(ctx, c, stages, discards), standingTable))
	})
}

func (cmd *clusterCommand) readStages(texts []string, path string) (suspend.Stages, error) {
	switch {
	case path == "":
		return suspend.Parse(texts, cmd.namespace())
	case len(texts) > 0:
		return nil, errors.New("stages are given both in a file and on the command line; keep one")
	}
	return readFile(cmd.Command, path, func(file io.Reader) (suspend.Stages, error) { return suspend.Read(file, cmd.namespace()) })
}

func standingTable(w io.Writer, standings []suspend.Standing) {
	row(w, "STAGE", "NAMESPACE", "WORKLOAD", "STATE", "READY", "RESUMES TO")
	for _, s := range standings {
		resumesTo := "-"
		if s.ResumesTo > 0 {
			resumesTo = fmt.Sprint(s.ResumesTo)
		}
		row(w, fmt.Sprint(s.Stage), s.Namespace, s.String(), string(s.State),
			fmt.Sprintf("%d/%d", s.Ready, s.Replicas), resumesTo)
	}
}
