package testenv

import (
	"context"

	"github.com/rekindle-dev/rekindle/test/internal/cluster"
	"github.com/rekindle-dev/rekindle/test/internal/command"
	"github.com/rekindle-dev/rekindle/test/internal/lane"
	"github.com/rekindle-dev/rekindle/test/internal/machine"
	"github.com/rekindle-dev/rekindle/test/internal/node"
)

// The versions that the checkout is built as. Nodes start with the first, and only the VM lane has the second.
const (
	Version     = lane.Version
	NextVersion = lane.NextVersion
	// ImageRepository is that of their images.
	ImageRepository = lane.Repository
)

// Bundle returns the folder in which the node's bundle is unpacked.
func Bundle() string {
	m, _ := machine.Current()
	return lane.BundleDir(m, Version)
}

// BundleWith makes dir a copy of the node's bundle with other programs, such as an earlier release's.
func BundleWith(ctx context.Context, dir, programs string) error {
	const script = `cp -aT "$0" "$1"; cp --remove-destination "$2"/* "$1"/bin/`
	return command.Run(command.New(ctx, "sh", "-ec", script, Bundle(), dir, programs))
}

// Install upgrades or rolls back this node to the bundle in dir.
func Install(ctx context.Context, dir string, flags ...string) error {
	return command.Run(command.New(ctx, dir+"/bin/rekindle", append([]string{"install"}, flags...)...))
}

// Chart imports a version's image, and returns the path of its chart.
func Chart(ctx context.Context, version string) (string, error) {
	m, _ := machine.Current()
	return lane.Release(ctx, m, version)
}

// Reinstall puts Rekindle on this node as the environment did.
func Reinstall(ctx context.Context) error {
	m, _ := machine.Current()
	config := node.Config{Number: node.First}
	if lane.Of(m) != lane.Node {
		config.Kubeconfig = cluster.KubeletKubeconfig
	}
	return config.Install(ctx)
}

// ApplyManifests puts the CRDs and install/cluster into the cluster as the environment did, and starts the controller.
func ApplyManifests(ctx context.Context) error { return cluster.InstallRekindle(ctx) }

// ApplyManifestsOf is ApplyManifests for another release, given its source tree and its bundle.
func ApplyManifestsOf(ctx context.Context, source, bundle string) error {
	return cluster.InstallRelease(ctx, source, bundle+"/bin/rekindle-controller")
}
