package cli

import (
	"context"
	"sync/atomic"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rekindle-dev/rekindle/cmd/internal/health"
	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/chart"
	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/kube"
)

// chartCommand is hidden: the chart and the image come in pairs, and nobody else calls it.
func chartCommand() *cobra.Command {
	var ready atomic.Bool
	cmd := &cobra.Command{Use: "chart", Short: "What the Helm chart's pods run", Hidden: true}
	address := cmd.PersistentFlags().String("health-address", ":8081", "where to serve /healthz and /readyz")
	cmd.PersistentPreRunE = func(*cobra.Command, []string) error { return health.Serve(*address, &ready) }

	agent := &cobra.Command{Use: "agent [-- INSTALL-FLAG...]"}
	remove := agent.Flags().Bool(chart.RemoveFlag, false, "uninstall instead")
	agent.RunE = func(cmd *cobra.Command, args []string) error {
		return chart.Agent{Ready: &ready, Remove: *remove, Args: args}.Run(cmd.Context())
	}
	cmd.AddCommand(agent,
		hookCommand("update-crds", 0, func(ctx context.Context, c *kube.Cluster, _ client.ObjectKey) error { return chart.UpdateCRDs(ctx, c) }),
		hookCommand("remove-from-nodes DAEMONSET", 1, chart.RemoveFromNodes))
	return cmd
}

func hookCommand(use string, names int, run func(context.Context, *kube.Cluster, client.ObjectKey) error) *cobra.Command {
	cmd := &cobra.Command{Use: use, Args: needs(names, names)}
	a := accessFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c, err := a.connect(cmd)
		if err != nil {
			return err
		}
		return run(cmd.Context(), c, client.ObjectKey{Namespace: a.namespace(), Name: append(args, "")[0]})
	}
	return cmd
}
