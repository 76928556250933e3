package cli

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/kube"
	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/workload"
)

// fromCluster makes a completion that offers nothing if the cluster is slow or refuses.
func (a *access) fromCluster(list func(ctx context.Context, c *kube.Cluster, typed string) []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, typed string) (offers []string, _ cobra.ShellCompDirective) {
		const patience = 3 * time.Second
		a.overrides.Timeout = patience.String()
		if c, err := a.connect(cmd); err == nil {
			offers = list(cmd.Context(), c, typed)
		}
		return slices.DeleteFunc(offers, func(offer string) bool { return !strings.HasPrefix(offer, typed) }), cobra.ShellCompDirectiveNoFileComp
	}
}

// completeWorkloads keeps what has been typed up to the last comma, and a kind as it was spelt.
func (a *access) completeWorkloads(kinds ...workload.Kind) cobra.CompletionFunc {
	return a.fromCluster(func(ctx context.Context, c *kube.Cluster, typed string) (offers []string) {
		done := typed[:strings.LastIndexByte(typed, ',')+1]
		spelt, _, hasKind := strings.Cut(typed[len(done):], "/")
		for _, kind := range kinds {
			prefix := kind.Prefix()
			if meant, _ := workload.ParseKind(spelt); hasKind && meant == kind {
				prefix = spelt + "/"
			}
			found, _ := workload.List(ctx, c, kind, client.InNamespace(a.namespace()))
			for _, w := range found {
				offers = append(offers, done+prefix+w.Name)
			}
		}
		return offers
	})
}

func (a *access) completePods() cobra.CompletionFunc {
	return a.fromCluster(func(ctx context.Context, c *kube.Cluster, _ string) (offers []string) {
		found, _ := workload.List(ctx, c, workload.Pod, client.InNamespace(a.namespace()))
		for _, w := range found {
			if w.OptedIn() {
				offers = append(offers, w.Name)
			}
		}
		return offers
	})
}

func (a *access) completeFlags(cmd *cobra.Command) {
	// Registering fails only for a flag that does not exist.
	_ = cmd.RegisterFlagCompletionFunc("namespace", a.fromCluster(func(ctx context.Context, c *kube.Cluster, _ string) (offers []string) {
		var list corev1.NamespaceList
		_ = c.List(ctx, &list)
		for _, namespace := range list.Items {
			offers = append(offers, namespace.Name)
		}
		return offers
	}))
	_ = cmd.RegisterFlagCompletionFunc("context", func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
		config, _ := a.config().RawConfig()
		return slices.Sorted(maps.Keys(config.Contexts)), cobra.ShellCompDirectiveNoFileComp
	})
}

var scalable = []workload.Kind{workload.Deployment, workload.StatefulSet, workload.DaemonSet}
