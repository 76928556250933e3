package lane

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/rekindle-dev/rekindle/criu"
	"github.com/rekindle-dev/rekindle/test/internal/bundle"
	"github.com/rekindle-dev/rekindle/test/internal/cluster"
	"github.com/rekindle-dev/rekindle/test/internal/guest"
	"github.com/rekindle-dev/rekindle/test/internal/image"
	"github.com/rekindle-dev/rekindle/test/internal/machine"
	"github.com/rekindle-dev/rekindle/test/internal/node"
	"github.com/rekindle-dev/rekindle/test/internal/parts"
	"github.com/rekindle-dev/rekindle/test/internal/registry"
)

// A member is a machine and its place in an environment.
type member struct {
	machine.Machine
	number node.Number
	// first is the machine of the first node, for the others to join.
	first machine.Machine
}

// startNode gives the member a new machine, and equips it.
func startNode(ctx context.Context, kind string, m member, request Request) (*machine.Started, error) {
	started, err := machine.Start(ctx, kind)
	if err != nil {
		return nil, err
	}
	m.Machine = started.Machine
	if m.number != node.First {
		err = node.Connect(m.first, m.Machine, m.number)
	}
	if err == nil {
		err = equip(ctx, m, request)
	}
	if err != nil {
		return nil, errors.Join(err, started.Close())
	}
	return started, nil
}

// equip brings a machine to what the request and the checkout say, whether it
// is new or has been equipped before.
func equip(ctx context.Context, m member, request Request) error {
	config, err := installParts(ctx, m.Machine, request.Lane)
	if err != nil {
		return err
	}
	if err := unpackBundles(ctx, m.Machine, request.Lane); err != nil {
		return err
	}
	for _, name := range slices.Concat(standardImages, request.Images) {
		if err := image.Prepare(ctx, name); err != nil {
			return err
		}
	}
	if request.OldParts {
		if _, err := parts.GetOld(ctx); err != nil {
			return err
		}
	}
	config.Number = m.number
	if request.ExtraNodes > 0 {
		// What the first node has written under /etc lies in its work directory.
		config.Registry = registry.Repository
		config.RegistryFiles = filepath.Join(m.first.Dir, registry.Dir)
	}
	p := plan{Request: request, Node: config, First: m.first}
	if request.Lane == VM {
		p.Guest, err = guest.GetParts(ctx)
		if err != nil {
			return err
		}
	}
	return provisionInside(ctx, m.Machine, p)
}

// installParts fills the machine's folder of programs. The CNI plugins stay off PATH, where "bridge"
// would hide iproute2's.
func installParts(ctx context.Context, m machine.Machine, lane Lane) (config node.Config, err error) {
	var programs []string
	if lane.hasKubernetes() {
		programs, err = parts.GetKubernetes(ctx)
		if err != nil {
			return config, err
		}
		config.Kubeconfig = cluster.KubeletKubeconfig
	}
	if lane == Cluster {
		prometheus, err := parts.GetPrometheus(ctx)
		if err != nil {
			return config, err
		}
		programs = append(programs, filepath.Join(prometheus, "prometheus"), filepath.Join(prometheus, "promtool"))
	}
	config.Runtime, err = parts.GetRuntime(ctx)
	if err != nil {
		return config, err
	}
	// What may rule the host out comes before the long build.
	if err := checkKernel(ctx, m); err != nil {
		return config, err
	}
	config.CNIPlugins, err = parts.GetTools(ctx)
	if err != nil {
		return config, err
	}
	distribution, err := parts.GetRegistry(ctx)
	if err != nil {
		return config, err
	}
	config.ContainerdLine = os.Getenv("REKINDLE_CONTAINERD")
	containerd, err := parts.GetContainerd(ctx, config.ContainerdLine)
	if err != nil {
		return config, err
	}

	programs = append(programs, distribution, config.Runtime.Runc,
		filepath.Join(config.CNIPlugins, "checkpointctl"), "/opt/rekindle/current/bin/rekindled")
	for _, name := range []string{"containerd", "containerd-shim-runc-v2", "ctr"} {
		programs = append(programs, filepath.Join(containerd, name))
	}
	for _, name := range append([]string{"rekindle", "rekindle-controller"}, bundle.PluginNames...) {
		programs = append(programs, filepath.Join(BundleDir(m, Version), "bin", name))
	}
	for _, program := range programs {
		if err := os.Symlink(program, m.Bin(filepath.Base(program))); err != nil && !errors.Is(err, fs.ErrExist) {
			return config, err
		}
	}
	return config, nil
}

// checkKernel runs inside, because CRIU saves what it learns in /run.
func checkKernel(ctx context.Context, m machine.Machine) error {
	dir, err := parts.GetCRIU(ctx, runtime.GOARCH)
	if err != nil {
		return err
	}
	return m.Within(func() error { return criu.CheckKernel(ctx, filepath.Join(dir, "criu", "criu")) })
}
