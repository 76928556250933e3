package cli

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/rekindle-dev/rekindle/internal/disk"
	"github.com/rekindle-dev/rekindle/plugin/config"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/archive"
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
