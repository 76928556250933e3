package cli

import (
	"fmt"
	"math"

	"github.com/spf13/cobra"

	"github.com/rekindle-dev/rekindle/plugin/config"
	"github.com/rekindle-dev/rekindle/plugin/store"
)

func (n node) removeCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "rm ID...",
		Short: "Remove snapshots",
		Long:  "Remove snapshots. Containers that were restored from them run on, and keep the pages that they map until they exit.\nA copy in the registry stays, and is fetched again. Delete its PodSnapshot, or change rekindle.dev/revision.",
		Args:  needs(1, math.MaxInt),
		RunE: n.withStore(func(cmd *cobra.Command, ids []string, _ config.Config, snapshots store.Store) (err error) {
			// One wrong ID removes nothing.
			doomed := make([]store.Snapshot, len(ids))
			for i, id := range ids {
				if doomed[i], err = snapshots.Get(id); err != nil {
					return err
				}
			}
			for _, snapshot := range doomed {
				if err := snapshots.Remove(snapshot); err != nil {
					return err
				}
				fmt.Fprintln(cmd.OutOrStdout(), snapshot.ID)
			}
			return nil
		}),
	}
}
