package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	"github.com/rekindle-dev/rekindle/internal/disk"
	"github.com/rekindle-dev/rekindle/plugin/config"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/archive"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/keyring"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

func (n node) exportCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "export ID FILE",
		Short: "Write a snapshot as an archive that checkpointctl reads",
		Long: `Write a snapshot as a tar archive that checkpointctl reads. FILE may be - for standard output.
The archive holds the application's memory, and so its secrets. It is signed if the node has keys.`,
		Example: `  rekindle export 3f9a checkpoint-web.tar
  checkpointctl inspect --all checkpoint-web.tar`,
		Args: needs(2, 2),
		RunE: n.withStore(func(cmd *cobra.Command, args []string, cfg config.Config, snapshots store.Store) error {
			snapshot, err := snapshots.Get(args[0])
			if err != nil {
				return err
			}
			ring, err := optionalKeys(cfg)
			if err != nil {
				return err
			}
			export := func(w io.Writer) error { return archive.Export(interruptible{cmd.Context(), w}, snapshot, ring) }
			if args[1] == "-" {
				return export(cmd.OutOrStdout())
			}
			return exportFile(args[1], export)
		}),
	}
}

// exportFile leaves a whole archive at path, or else what was there before.
func exportFile(path string, export func(io.Writer) error) error {
	if info, err := os.Lstat(path); path == "" || (err == nil && !info.Mode().IsRegular()) {
		return fmt.Errorf("%q is not a regular file; give a file's name, or - for standard output", path)
	}
	return disk.Replace(path, func(f *os.File) error { return export(f) })
}

// interruptible stops writing once ctx ends. main catches Ctrl-C, so nothing else would stop an export.
type interruptible struct {
	ctx context.Context
	to  io.Writer
}

func (w interruptible) Write(p []byte) (int, error) {
	if err := context.Cause(w.ctx); err != nil {
		return 0, err
	}
	return w.to.Write(p)
}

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
