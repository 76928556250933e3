// Package node turns the machine that this process is in into a node:
// a network, containerd and Rekindle.
package node

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/rekindle-dev/rekindle/test/internal/parts"
)

// Config is what differs between nodes.
type Config struct {
	Number  Number
	Runtime parts.Runtime
	// Bin is the folder of the node's programs.
	Bin string
	// CNIPlugins is the folder of the plugins' programs.
	CNIPlugins string
	// Kubeconfig is the kubelet's, or empty on a node without Kubernetes.
	Kubeconfig string
	// Systemd says that the node has a kernel to itself, whose cgroups systemd manages.
	Systemd bool
}

// Boot sets up the network and starts containerd. rekindled is left for the caller to start.
func Boot(ctx context.Context, config Config) error {
	// The host's settings for these would leak in through the overlay on /etc.
	for _, program := range []string{"cdi", "cni", "containerd", "criu", "kubernetes", "nri", "rekindle"} {
		if err := os.RemoveAll(filepath.Join("/etc", program)); err != nil {
			return err
		}
	}
	if err := config.Number.setUpNetwork(); err != nil {
		return err
	}
	if err := errors.Join(config.Files().Write("/"), Rekindled.Define(ctx), Containerd.Define(ctx)); err != nil {
		return err
	}
	return StartContainerd(ctx)
}
