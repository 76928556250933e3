package cli

import (
	"fmt"
	"math"

	"github.com/spf13/cobra"

	"github.com/rekindle-dev/rekindle/plugin/config"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

func (n node) unquarantineCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "unquarantine ID...",
		Short: "Let pods restore quarantined snapshots again",
		Long: `Forget the failures of snapshots on this node, so that every pod tries them again.
A snapshot that was found damaged is checked first, and stays quarantined if it still is.`,
		Args: needs(1, math.MaxInt),
		RunE: n.withStore(func(cmd *cobra.Command, ids []string, _ config.Config, snapshots store.Store) error {
			named, err := getAll(snapshots, ids)
			if err != nil {
				return err
			}
			for _, snapshot := range named {
				if err := snapshot.Unquarantine(); err != nil {
					return err
				}
				fmt.Fprintln(cmd.OutOrStdout(), snapshot.ID)
			}
			return nil
		}),
	}
}
