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

A stage is one argument, with commas between its Deployments, StatefulSets and DaemonSets, which go
side by side. Each is KIND/NAME or NAMESPACE/KIND/NAME. A run that was cut off can be repeated.`

func suspendCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "suspend STAGE...",
		Short: "Take workloads to zero in order, with a snapshot to come back from",
		Long: `Look for the snapshot of each workload that opted in. Then take each stage to zero, and wait for
its pods to go. This discards the pods' memory, writable layers and emptyDirs: resume starts new
pods from the snapshot, which is of a fresh start.` + aboutStages,
		Example: `  kubectl rekindle suspend deploy/web,deploy/api statefulset/db
  kubectl rekindle suspend -f stages.yaml`,
	}
	options := suspendFlags(cmd)
	return withStages(cmd, func(ctx context.Context, c *kube.Cluster, stages suspend.Stages) (suspend.Discards, error) {
		return suspend.Suspend(ctx, c, stages, *options)
	})
}

func resumeCommand() *cobra.Command {
	return withStages(&cobra.Command{
		Use:   "resume STAGE...",
		Short: "Bring suspended workloads back, in reverse order",
		Long:  "Give each stage its earlier size back, the last first, and wait for its rollout. Write the stages\nas for suspend." + aboutStages,
		Example: `  kubectl rekindle resume deploy/web,deploy/api statefulset/db
  kubectl rekindle resume -f stages.yaml`,
	}, func(ctx context.Context, c *kube.Cluster, stages suspend.Stages) (suspend.Discards, error) {
		return nil, suspend.Resume(ctx, c, stages)
	})
}

func suspendFlags(cmd *cobra.Command) *suspend.Options {
	var options suspend.Options
	cmd.Flags().BoolVar(&options.AllowCold, "allow-cold", false, "suspend a workload even if its pods cannot be captured")
	cmd.Flags().BoolVar(&options.IgnoreAutoscalers, "ignore-autoscalers", false, "suspend a workload even if an HPA or KEDA scales it")
	return &options
}

func withStages(cmd *cobra.Command, run func(context.Context, *kube.Cluster, suspend.Stages) (suspend.Discards, error)) *cobra.Command {
	a, output, limit := accessFlags(cmd), outputFlag(cmd), timeoutFlag(cmd)
	file := cmd.Flags().StringP("filename", "f", "", "a `file` of stages, or - for standard input")
	cmd.ValidArgsFunction = a.completeWorkloads(scalable...)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		stages, err := readStages(cmd, args, *file, a.namespace())
		if err != nil {
			return err
		}
		c, err := a.connect(cmd)
		if err != nil {
			return err
		}
		ctx, cancel := limit.context(cmd)
		defer cancel()
		discards, err := run(ctx, c, stages)
		if err != nil && !errors.Is(err, suspend.ErrUnchanged) {
			err = fmt.Errorf("%w\nthe workloads are left as listed; repeat the command to go on", err)
		}
		standings := suspend.Survey(ctx, c, stages)
		for i := range standings {
			standings[i].Discards = discards[standings[i].Ref]
		}
		return errors.Join(err, write(cmd, output, standings, standingTable))
	}
	return cmd
}

func readStages(cmd *cobra.Command, texts []string, path, namespace string) (suspend.Stages, error) {
	switch {
	case path == "":
		return suspend.Parse(texts, namespace)
	case len(texts) > 0:
		return nil, errors.New("stages are given both in a file and on the command line; keep one")
	}
	return readFile(cmd, path, func(file io.Reader) (suspend.Stages, error) { return suspend.Read(file, namespace) })
}

func standingTable(w io.Writer, standings []suspend.Standing) {
	row(w, "STAGE", "NAMESPACE", "WORKLOAD", "STATE", "READY", "RESUMES TO")
	for _, s := range standings {
		resumesTo := "-"
		if s.ResumesTo > 0 {
			resumesTo = fmt.Sprint(s.ResumesTo)
		}
		row(w, fmt.Sprint(s.Stage), s.Namespace, s.String(), string(s.State), fmt.Sprintf("%d/%d", s.Ready, s.Replicas), resumesTo)
	}
}
