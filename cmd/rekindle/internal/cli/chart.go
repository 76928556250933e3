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
	update := newClusterCommand(&cobra.Command{Use: "update-crds", Args: needs(0, 0)})
	update.runs(func(ctx context.Context, c *kube.Cluster, _ []string) error { return chart.UpdateCRDs(ctx, c) })
	uninstall := newClusterCommand(&cobra.Command{Use: "remove-from-nodes DAEMONSET", Args: needs(1, 1)})
	uninstall.runs(func(ctx context.Context, c *kube.Cluster, args []string) error {
		return chart.RemoveFromNodes(ctx, c, client.ObjectKey{Namespace: uninstall.namespace(), Name: args[0]})
	})
	cmd.AddCommand(agent, update.Command, uninstall.Command)
	return cmd
}
