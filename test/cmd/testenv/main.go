// Command testenv runs a node or a cluster with Rekindle in it, apart from the host.
package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rekindle-dev/rekindle/test/internal/image"
	"github.com/rekindle-dev/rekindle/test/internal/lane"
	"github.com/rekindle-dev/rekindle/test/internal/node"
	"github.com/rekindle-dev/rekindle/test/internal/progress"
)

func main() {
	lane.TakeRole()
	root := &cobra.Command{
		Use:               "testenv",
		Short:             "Run a node or a cluster with Rekindle in it, apart from the host",
		SilenceUsage:      true,
		SilenceErrors:     true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	root.AddCommand(upCommand(), execCommand(), logsCommand(), downCommand())
	if err := root.Execute(); err != nil {
		progress.Say("%v", err)
		os.Exit(1)
	}
}

func upCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "up",
		Short: "Start the environment, or bring it up to date with the checkout",
		Args:  cobra.NoArgs,
	}
	nodeOnly := cmd.Flags().Bool("node-only", false, "leave Kubernetes out")
	nodes := cmd.Flags().Int("nodes", 1, fmt.Sprintf("number of nodes, at most %d", node.Last))
	images := cmd.Flags().StringSlice("image", nil, "also fetch what these images need, so that tests inside can import them")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *nodes < 1 || *nodes > int(node.Last) {
			return fmt.Errorf("--nodes is %d: give a number from 1 to %d", *nodes, node.Last)
		}
		if *nodeOnly && *nodes > 1 {
			return errors.New("more than one node takes Kubernetes: leave out --node-only")
		}
		request := lane.Request{Lane: lane.Cluster, ExtraNodes: *nodes - 1}
		if *nodeOnly {
			request.Lane = lane.Node
		}
		for _, name := range *images {
			request.Images = append(request.Images, image.Name(name))
		}
		if err := lane.Up(cmd.Context(), request); err != nil {
			return err
		}
		progress.Say("the %s is up; run commands in it with bin/testenv exec -- COMMAND", request.Lane)
		return nil
	}
	return cmd
}

func execCommand() *cobra.Command {
	var n node.Number
	cmd := &cobra.Command{
		Use:   "exec -- COMMAND [ARG...]",
		Short: "Run a command on a node, in the present directory",
		Args:  cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			code, err := lane.Exec(cmd.Context(), n, args)
			if code != 0 {
				os.Exit(code)
			}
			return err
		},
	}
	addNodeFlag(cmd, &n)
	cmd.Flags().SetInterspersed(false)
	return cmd
}

func addNodeFlag(cmd *cobra.Command, n *node.Number) {
	cmd.Flags().IntVar((*int)(n), "node", int(node.First), "number of the node")
}

func logsCommand() *cobra.Command {
	var n node.Number
	cmd := &cobra.Command{
		Use:   "logs SERVICE",
		Short: "Print a service's log",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			m, err := lane.Standing(cmd.Context(), n)
			if err != nil {
				return err
			}
			log, err := os.Open(m.Log(args[0]))
			if err != nil {
				known, _ := filepath.Glob(m.Log("*"))
				for i, path := range known {
					known[i] = strings.TrimSuffix(filepath.Base(path), ".log")
				}
				return fmt.Errorf("no log of %q: there are %s", args[0], strings.Join(known, ", "))
			}
			defer log.Close()
			_, err = io.Copy(os.Stdout, log)
			return err
		},
	}
	addNodeFlag(cmd, &n)
	return cmd
}

func downCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "down",
		Short: "Remove every process, mount, cgroup and file of the environment",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return lane.Down(cmd.Context()) },
	}
}
