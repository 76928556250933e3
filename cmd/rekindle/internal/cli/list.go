package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/inventory"
	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/kube"
)

func listCommand() *cobra.Command {
	cmd := newClusterCommand(&cobra.Command{
		Use:   "list",
		Short: "List the cluster's snapshots, and the nodes that have them",
		Example: `  kubectl rekindle list -A
  kubectl rekindle list -n shop -o json`,
		Args: needs(0, 0),
	})
	all := cmd.Flags().BoolP("all-namespaces", "A", false, "cover every namespace")

	return cmd.runs(func(ctx context.Context, c *kube.Cluster, _ []string) error {
		namespace := cmd.namespace()
		if *all {
			namespace = ""
		}
		snapshots, err := inventory.Read(ctx, c, namespace)
		if err != nil {
			return err
		}
		if old := inventory.OldNodes(ctx, c); len(old) > 0 {
			cmd.PrintErrf("the release on %.300s lists no snapshots; upgrade it\n", strings.Join(old, ", "))
		} else if len(snapshots) == 0 {
			cmd.PrintErrln("there is no snapshot here")
		}
		return write(cmd.Command, snapshots, inventoryTable)
	})
}

func inventoryTable(w io.Writer, snapshots []inventory.Snapshot) {
	if len(snapshots) > 0 {
		row(w, "ID", "NAMESPACE", "WORKLOAD", "CONTAINER", "NAME", "SIZE", "AGE", "STATE", "REGISTRY", "NODES")
	}
	for _, s := range snapshots {
		age, registry := "-", "no"
		if !s.Created.IsZero() {
			age = duration.HumanDuration(time.Since(s.Created))
		}
		if s.InRegistry {
			registry = "yes"
		}
		row(w, s.ID, s.Namespace, cmp.Or(s.Workload, "pod/"+s.Pod), s.Container, cmp.Or(s.Name, "-"),
			mebibytes(s.Bytes), age, s.State, registry, few(s.Nodes))
	}
}

func few(names []string) string {
	const shown = 3
	if len(names) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ","), len(names)-shown)
	}
	return cmp.Or(strings.Join(names, ","), "-")
}

func revokeCommand() *cobra.Command {
	cmd := newClusterCommand(&cobra.Command{
		Use:   "revoke ID...",
		Short: "End snapshots on every node, for good",
		Long: `End snapshots for good. Once this returns, no node restores them, not even one that is away now. The nodes
remove their copies, and the registry's. Pods that were restored from them run on, and are listed.
Without -n, an ID is looked for in every namespace, or else in yours if you may not read them all.`,
		Example: `  kubectl rekindle revoke 0cc7662e1c12519a`,
		Args:    needs(1, math.MaxInt),
	})
	cmd.addTimeoutFlag()
	cmd.ValidArgsFunction = cmd.fromCluster(func(ctx context.Context, c *kube.Cluster, _ string) (ids []string) {
		snapshots, _ := inventory.Read(ctx, c, cmd.namespace())
		for _, s := range snapshots {
			ids = append(ids, s.ID)
		}
		return ids
	})

	return cmd.runs(func(ctx context.Context, c *kube.Cluster, ids []string) error {
		given := cmd.overrides.Context.Namespace
		keys, err := inventory.Resolve(ctx, c, given, ids)
		if apierrors.IsForbidden(err) && given == "" {
			keys, err = inventory.Resolve(ctx, c, cmd.namespace(), ids)
		}
		if err != nil {
			return err
		}
		done, err := inventory.Revoke(ctx, c, keys)
		if len(done) > 0 {
			err = errors.Join(err, write(cmd.Command, done, writeRevocations))
		}
		return err
	})
}

func writeRevocations(w io.Writer, done []inventory.Revocation) {
	for _, r := range done {
		row(w, fmt.Sprintf("snapshot %s in %s is revoked", r.ID, r.Namespace))
		if len(r.Nodes) > 0 {
			row(w, "  These nodes have not answered, and remove their copies when they are back: "+few(r.Nodes))
		}
		if len(r.Clones) > 0 {
			row(w, "  These pods were restored from it, and run on until you delete them: "+few(r.Clones))
		}
	}
}
