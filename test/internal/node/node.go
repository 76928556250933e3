// Package node turns the machine that this process is in into a node:
// a network, containerd and Rekindle.
package node

import (
	"context"
	"os"
	"path/filepath"

	"github.com/rekindle-dev/rekindle/test/internal/parts"
)

// Config is what differs between nodes.
type Config struct {
	Number  Number
	Runtime parts.Runtime
	// CNIPlugins is the folder of the plugins' programs.
	CNIPlugins string
	// Kubeconfig is the kubelet's, or empty on a node without Kubernetes.
	Kubeconfig string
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
	if err := defineRekindled(ctx, config); err != nil {
		return err
	}
	if err := defineContainerd(ctx, config); err != nil {
		return err
	}
	return StartContainerd(ctx)
}

// WriteConfig writes a file under /etc. It replaces a symlink there instead of
// following it, since that may lead to the host's own files.
func WriteConfig(path, content string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	if err := os.RemoveAll(path); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(content), 0o644)
}
