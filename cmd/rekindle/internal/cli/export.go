package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/rekindle-dev/rekindle/plugin/store"
)

func (n node) exportCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "export ID FILE",
		Short: "Write a snapshot as an archive that checkpointctl reads",
		Long: `Write a snapshot as a tar archive that checkpointctl reads. FILE may be - for standard output.
The archive holds the application's memory, and so its secrets.`,
		Example: `  rekindle export 3f9a checkpoint-web.tar
  checkpointctl inspect --all checkpoint-web.tar`,
		Args: needs(2, 2),
		RunE: n.withStore(func(cmd *cobra.Command, args []string, snapshots store.Store) error {
			snapshot, err := snapshots.Get(args[0])
			switch {
			case err != nil:
				return err
			case args[1] == "-":
				return snapshot.Export(interruptible{cmd.Context(), cmd.OutOrStdout()})
			}
			return exportFile(cmd.Context(), snapshot, args[1])
		}),
	}
}

// exportFile leaves a whole archive at path, or else what was there before.
func exportFile(ctx context.Context, snapshot store.Snapshot, path string) error {
	if info, err := os.Lstat(path); path == "" || (err == nil && !info.Mode().IsRegular()) {
		return fmt.Errorf("%q is not a regular file; give a file's name, or - for standard output", path)
	}
	f, err := os.CreateTemp(filepath.Dir(path), ".rekindle-export-")
	if err != nil {
		return fmt.Errorf("write %q: %w", path, errors.Unwrap(err))
	}
	defer os.Remove(f.Name())
	defer f.Close()
	if err := snapshot.Export(interruptible{ctx, f}); err != nil {
		return err
	}
	if err := f.Sync(); err != nil {
		return err
	}
	return os.Rename(f.Name(), path)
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
