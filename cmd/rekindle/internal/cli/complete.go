package cli

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/kube"
	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/suspend"
	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/workload"
)

// fromCluster makes a completion that offers nothing if the cluster is slow or refuses. list gets what has been typed.
func (cmd *clusterCommand) fromCluster(list func(context.Context, *kube.Cluster, string) []string) cobra.CompletionFunc {
	return func(_ *cobra.Command, _ []string, typed string) (offers []string, _ cobra.ShellCompDirective) {
		cmd.overrides.Timeout = "3s"
		if c, err := cmd.connect(); err == nil {
			offers = list(cmd.Context(), c, typed)
		}
		offers = slices.DeleteFunc(offers, func(offer string) bool { return !strings.HasPrefix(offer, typed) })
		return offers, cobra.ShellCompDirectiveNoFileComp
	}
}

// completeWorkloads keeps what has been typed up to the last comma, and a kind as it was spelt.
func (cmd *clusterCommand) completeWorkloads(kinds []workload.Kind) cobra.CompletionFunc {
	return cmd.fromCluster(func(ctx context.Context, c *kube.Cluster, typed string) (offers []string) {
		done := typed[:strings.LastIndexByte(typed, ',')+1]
		spelt, _, hasKind := strings.Cut(typed[len(done):], "/")
		for _, kind := range kinds {
			prefix := kind.Prefix()
			if hasKind && workload.ParseKind(spelt) == kind {
				prefix = spelt + "/"
			}
			found, _ := workload.List(ctx, c, kind, client.InNamespace(cmd.namespace()))
			for _, w := range found {
				offers = append(offers, done+prefix+w.Name)
			}
		}
		return offers
	})
}

func (cmd *clusterCommand) completePods() cobra.CompletionFunc {
	return cmd.fromCluster(func(ctx context.Context, c *kube.Cluster, _ string) (offers []string) {
		found, _ := workload.List(ctx, c, workload.Pod, client.InNamespace(cmd.namespace()))
		for _, w := range found {
			if w.OptedIn() {
				offers = append(offers, w.Name)
			}
		}
		return offers
	})
}

func (cmd *clusterCommand) completeFlags() {
	namespaces := cmd.fromCluster(func(ctx context.Context, c *kube.Cluster, _ string) (offers []string) {
		var list corev1.NamespaceList
		_ = c.List(ctx, &list)
		for _, namespace := range list.Items {
			offers = append(offers, namespace.Name)
		}
		return offers
	})
	// Registering fails only for a flag that does not exist.
	_ = cmd.RegisterFlagCompletionFunc("namespace", namespaces)
	_ = cmd.RegisterFlagCompletionFunc("context", func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
		config, _ := cmd.config().RawConfig()
		return slices.Sorted(maps.Keys(config.Contexts)), cobra.ShellCompDirectiveNoFileComp
	})
}

// withTemplates are the kinds that users write a pod template in.
var withTemplates = append(slices.Clone(suspend.Kinds), workload.CronJob)
