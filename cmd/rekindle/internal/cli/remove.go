package cli

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/spf13/cobra"

	"github.com/rekindle-dev/rekindle/plugin/config"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/registry"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

func (n node) removeCommand() *cobra.Command {
	var fromRegistry bool
	cmd := &cobra.Command{
		Use:   "rm ID...",
		Short: "Remove snapshots",
		Long:  "Remove snapshots. Containers that were restored from them run on, and keep the pages that they map until they exit.\nWithout --from-registry a copy in the registry stays, and is fetched again.",
		Args:  needs(1, math.MaxInt),
		RunE: n.withStore(func(cmd *cobra.Command, ids []string, cfg config.Config, snapshots store.Store) error {
			doomed, err := getAll(snapshots, ids)
			if err != nil {
				return err
			}
			for _, snapshot := range doomed {
				if fromRegistry {
					if err := withdraw(cmd.Context(), cfg, snapshot); err != nil {
						return err
					}
				}
				if err := snapshots.Remove(snapshot); err != nil {
					return err
				}
				fmt.Fprintln(cmd.OutOrStdout(), snapshot.ID)
			}
			return nil
		}),
	}
	cmd.Flags().BoolVar(&fromRegistry, "from-registry", false, "delete the registry's copies too")
	return cmd
}

// getAll finds every snapshot before a command acts on any, so that one wrong ID changes nothing.
func getAll(snapshots store.Store, ids []string) (found []store.Snapshot, err error) {
	for _, id := range ids {
		snapshot, err := snapshots.Get(id)
		if err != nil {
			return nil, err
		}
		found = append(found, snapshot)
	}
	return found, nil
}

func withdraw(ctx context.Context, cfg config.Config, snapshot store.Snapshot) error {
	if cfg.Registry == "" {
		return errors.New("this node has no registry; leave --from-registry out")
	}
	session, err := (&registry.Client{Config: cfg}).Open()
	if err != nil {
		return err
	}
	return session.Withdraw(ctx, snapshot)
}
