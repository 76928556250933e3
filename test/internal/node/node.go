// Package node turns the machine that this process is in into a node:
// a network, containerd and Rekindle.
package node

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/rekindle-dev/rekindle/test/internal/machine"
	"github.com/rekindle-dev/rekindle/test/internal/parts"
)

// Config is what differs between nodes.
type Config struct {
	Number  Number
	Runtime parts.Runtime
	// ContainerdLine is empty for the newest.
	ContainerdLine string
	// CNIPlugins is the folder of the plugins' programs.
	CNIPlugins string
	// Kubeconfig is the kubelet's, or empty on a node without Kubernetes.
	Kubeconfig string
	// Registry is the repository to share through, or empty. RegistryFiles is the folder of its files.
	Registry, RegistryFiles string
	// Systemd says that the node has a kernel to itself, whose cgroups systemd manages.
	Systemd bool
}

// Systemctl is the name by which the machine's init stands in for that program.
const Systemctl = "systemctl"

// Boot sets up the network and starts containerd. Rekindle is left for the caller to install.
func Boot(ctx context.Context, config Config) error {
	// The host's settings for these would leak in through the overlay on /etc.
	for _, program := range []string{"cdi", "cni", "containerd", "criu", "kubernetes", "nri", "rekindle"} {
		if err := os.RemoveAll(filepath.Join("/etc", program)); err != nil {
			return err
		}
	}
	// There the chart's pod finds it too.
	const standIn = "/usr/local/bin/" + Systemctl
	for _, path := range []string{"/opt/rekindle", "/usr/local/bin/rekindle", standIn} {
		if err := os.RemoveAll(path); err != nil {
			return err
		}
	}
	if err := os.Symlink("/proc/1/exe", standIn); err != nil {
		return err
	}
	m, _ := machine.Current()
	if err := os.Symlink(standIn, m.Bin(Systemctl)); err != nil {
		return err
	}
	if err := config.Number.setUpNetwork(); err != nil {
		return err
	}
	if err := errors.Join(config.Files().Write("/"), Rekindled.Define(ctx), Containerd.Define(ctx)); err != nil {
		return err
	}
	return StartContainerd(ctx)
}
