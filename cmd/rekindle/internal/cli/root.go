// Package cli holds the commands of rekindle.
package cli

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/spf13/cobra"

	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
	"github.com/rekindle-dev/rekindle/plugin/config"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// New returns the root command, for the node whose config file is at configPath.
func New(configPath string) *cobra.Command {
	root := &cobra.Command{
		Use:           "rekindle",
		Short:         "Start Kubernetes containers already warm",
		Version:       exchange.ThisRelease().Version,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	n := node{configPath}
	addGroup := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, cmd := range commands {
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	addGroup("Through the API server:", checkpointCommand(), bakeCommand(), explainCommand(), statusCommand(),
		listCommand(), revokeCommand(), suspendCommand(), resumeCommand(), discardCommand(), prefetchCommand(), keysCommand())
	addGroup("On a node, as root:", installCommand(), uninstallCommand(), n.doctorCommand(),
		n.snapshotsCommand(), n.exportCommand(), n.importCommand(), n.removeCommand(), n.unquarantineCommand())
	root.AddCommand(chartCommand(), trialCommand())
	return root
}

type node struct{ configPath string }

type storeCommand func(cmd *cobra.Command, args []string, cfg config.Config, snapshots store.Store) error

// withStore makes a command's RunE.
func (n node) withStore(run storeCommand) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		cfg, err := config.Load(n.configPath)
		if err == nil {
			err = run(cmd, args, cfg, store.Store(cfg.StoreDir))
		}
		if errors.Is(err, fs.ErrPermission) {
			return fmt.Errorf("%w; snapshots hold secrets, so run this as root", err)
		}
		return err
	}
}

// needs is cobra.RangeArgs with a message that shows the usage.
func needs(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || len(args) > most {
			return fmt.Errorf("usage: %s", cmd.UseLine())
		}
		return nil
	}
}
