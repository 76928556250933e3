package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/spf13/cobra"

	"github.com/rekindle-dev/rekindle/plugin/config"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/archive"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/keyring"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// optionalKeys returns nil on a node that has none.
func optionalKeys(cfg config.Config) (keyring.Ring, error) {
	ring, err := keyring.Load(cfg.RegistryKeys())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return ring, err
}

func (n node) importCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "import FILE",
		Short: "Take in a snapshot that another node has exported",
		Long: `Take in a snapshot that another node has exported, and print its ID. FILE may be - for standard input.
It must be signed with one of this node's keys, because restoring it runs its content as root.`,
		Example: `  ssh node-1 rekindle export 3f9a - | rekindle import -`,
		Args:    needs(1, 1),
	}
	allowUnsigned := cmd.Flags().Bool("allow-unsigned", false, "take it although none of this node's keys has signed it")
	cmd.RunE = n.withStore(func(cmd *cobra.Command, args []string, cfg config.Config, snapshots store.Store) error {
		ring, err := optionalKeys(cfg)
		if err != nil {
			return err
		}
		importer := archive.Importer{Store: snapshots, Quota: store.QuotaOf(cfg), Ring: ring, AllowUnsigned: *allowUnsigned}
		snapshot, err := readFile(cmd, args[0], func(file io.Reader) (store.Snapshot, error) {
			return importer.Import(interruptibleReader{cmd.Context(), file})
		})
		if err == nil {
			fmt.Fprintln(cmd.OutOrStdout(), snapshot.ID)
		}
		return err
	})
	return cmd
}

// interruptibleReader is to an import what interruptible is to an export.
type interruptibleReader struct {
	ctx  context.Context
	from io.Reader
}

func (r interruptibleReader) Read(p []byte) (int, error) {
	if err := context.Cause(r.ctx); err != nil {
		return 0, err
	}
	return r.from.Read(p)
}
