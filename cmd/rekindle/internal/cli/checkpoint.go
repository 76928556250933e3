package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/kube"
	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/snapshot"
	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/suspend"
	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/workload"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/api/v1alpha1"
)

func checkpointCommand() *cobra.Command {
	cmd := newClusterCommand(&cobra.Command{
		Use:   "checkpoint POD",
		Short: "Capture a running pod in a PodSnapshot",
		Long: `Create a PodSnapshot of a pod that opted in, and wait until it is Ready. The pod runs on.
Other pods restore it with the annotation rekindle.dev/restore-from.`,
		Example: `  kubectl rekindle checkpoint web-0 --name warm

  # With its clients, and then its workers, at zero meanwhile
  kubectl rekindle checkpoint db-0 --quiesce deploy/web,deploy/api --quiesce deploy/worker`,
		Args: needs(1, 1),
	})
	cmd.addTimeoutFlag()
	options := suspendFlags(cmd)
	options.Quiesce = true
	name := cmd.Flags().String("name", "", "the PodSnapshot's name (default: the pod's, with a random ending)")
	containers := cmd.Flags().StringSliceP("container", "c", nil, "the containers to capture (default: those that the pod selects)")
	quiesce := cmd.Flags().StringArray("quiesce", nil,
		"`stages` to suspend during the capture; repeat the flag, or put spaces between them")
	quiesceFile := cmd.Flags().String("quiesce-file", "", "a `file` of such stages")
	cmd.ValidArgsFunction = cmd.completePods()
	_ = cmd.RegisterFlagCompletionFunc("quiesce", cmd.completeWorkloads(suspend.Kinds))

	return cmd.runs(func(ctx context.Context, c *kube.Cluster, args []string) (err error) {
		var stages suspend.Stages
		if len(*quiesce) > 0 || *quiesceFile != "" {
			if stages, err = cmd.readStages(strings.Fields(strings.Join(*quiesce, " ")), *quiesceFile); err != nil {
				return err
			}
		}
		defer func() {
			if resumeErr := suspend.Unquiesce(ctx, c, stages, cmd.timeout.Duration); resumeErr != nil {
				err = errors.Join(err, resumeErr)
				_ = writeTable(cmd.ErrOrStderr(), suspend.Survey(ctx, c, stages, nil), standingTable)
			}
		}()
		pod, err := cmd.getPod(ctx, c, args[0])
		if err != nil {
			return err
		}
		s := snapshot.Describe(pod, *name)
		s.Spec.Source.PodRef.Containers = *containers
		if err := checkQuiesce(ctx, c, pod, s, stages); err != nil {
			return err
		}
		if _, err := suspend.Suspend(ctx, c, stages, *options); err != nil {
			return err
		}
		if err := snapshot.Capture(ctx, c, s); err != nil {
			return err
		}
		if len(stages) == 0 { // quiesced workloads must not stay down for the push
			snapshot.AwaitPush(ctx, c, s)
		}
		s.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("PodSnapshot"))
		s.ManagedFields = nil
		return write(cmd.Command, s, func(w io.Writer, s *v1alpha1.PodSnapshot) { storedTable(w, snapshot.Of(s)) })
	})
}

func (cmd *clusterCommand) getPod(ctx context.Context, c *kube.Cluster, name string) (*corev1.Pod, error) {
	if !strings.Contains(name, "/") {
		name = workload.Pod.Prefix() + name
	}
	w, err := workload.Find(ctx, c, name, cmd.namespace())
	if err != nil {
		return nil, err
	}
	pod, ok := w.Object.(*corev1.Pod)
	if !ok {
		return nil, fmt.Errorf("%s is not a pod; name one of its pods, or use `rekindle bake`", w)
	}
	return pod, nil
}

// checkQuiesce keeps workloads from being suspended for a capture that cannot come about.
func checkQuiesce(ctx context.Context, c *kube.Cluster, pod *corev1.Pod, s *v1alpha1.PodSnapshot, stages suspend.Stages) error {
	if len(stages) == 0 {
		return nil
	}
	if !settings.OptedIn(pod.Annotations) {
		return settings.NotOptedIn()
	}
	for _, ref := range slices.Concat(stages...) {
		w, err := workload.Read(ctx, c, ref)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(w.Pods, func(owned *corev1.Pod) bool { return owned.UID == pod.UID }) {
			return fmt.Errorf("pod %s belongs to %s, and would go with it; take that out of the stages", pod.Name, ref)
		}
	}
	return snapshot.Rehearse(ctx, c, s)
}
