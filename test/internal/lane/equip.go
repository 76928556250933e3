package lane

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rekindle-dev/rekindle/test/internal/checkout"
	"github.com/rekindle-dev/rekindle/test/internal/cluster"
	"github.com/rekindle-dev/rekindle/test/internal/guest"
	"github.com/rekindle-dev/rekindle/test/internal/image"
	"github.com/rekindle-dev/rekindle/test/internal/machine"
	"github.com/rekindle-dev/rekindle/test/internal/node"
	"github.com/rekindle-dev/rekindle/test/internal/parts"
)

var (
	productPrograms = []string{"rekindled", "rekindle-runtime", "rekindle-controller", "rekindle"}
	// kubectl finds the plugin, and its completions, by these names.
	pluginNames = []string{"kubectl-rekindle", "kubectl_complete-rekindle"}
	// The CNI plugins stay off PATH, where "bridge" would hide iproute2's.
	toolPrograms = []string{"containerd", "containerd-shim-runc-v2", "ctr", "checkpointctl"}
)

// A member is a machine and its place in an environment.
type member struct {
	machine.Machine
	number node.Number
	// first is the machine of the first node, for the others to join.
	first machine.Machine
}

// equip brings a machine to what the request and the checkout say, whether it
// is new or has been equipped before.
func equip(ctx context.Context, m member, request Request) error {
	config, err := installParts(ctx, m.Machine, request.Lane)
	if err != nil {
		return err
	}
	if err := installProduct(ctx, m.Machine); err != nil {
		return err
	}
	for _, name := range slices.Concat(standardImages, request.Images) {
		if err := image.Prepare(ctx, name); err != nil {
			return err
		}
	}
	config.Number = m.number
	p := plan{Request: request, Node: config, First: m.first}
	if request.Lane == VM {
		if p.Guest, err = guest.GetParts(ctx); err != nil {
			return err
		}
	}
	return provisionInside(ctx, m.Machine, p)
}

// installParts does what may rule the host out before the long build.
func installParts(ctx context.Context, m machine.Machine, lane Lane) (config node.Config, err error) {
	var programs []string
	if lane.hasKubernetes() {
		if programs, err = parts.GetKubernetes(ctx); err != nil {
			return config, err
		}
		config.Kubeconfig = cluster.KubeletKubeconfig
	}
	if config.Runtime, err = parts.GetRuntime(ctx); err != nil {
		return config, err
	}
	if err := checkKernel(ctx, m, config.Runtime.CRIU); err != nil {
		return config, err
	}
	tools, err := parts.GetTools(ctx)
	if err != nil {
		return config, err
	}
	config.Bin, config.CNIPlugins = m.Bin(""), tools

	programs = append(programs, config.Runtime.Runc)
	for _, name := range toolPrograms {
		programs = append(programs, filepath.Join(tools, name))
	}
	for _, program := range programs {
		if err := os.Symlink(program, m.Bin(filepath.Base(program))); err != nil && !errors.Is(err, fs.ErrExist) {
			return config, err
		}
	}
	return config, nil
}

// checkKernel runs inside, because CRIU saves what it learns in /run.
func checkKernel(ctx context.Context, m machine.Machine, criu string) error {
	var output bytes.Buffer
	cmd := exec.CommandContext(ctx, criu, "check", "--no-default-config")
	cmd.Stdout, cmd.Stderr = &output, &output
	if err := m.Enter(cmd); err != nil {
		return err
	}
	if err := cmd.Wait(); err != nil {
		return fmt.Errorf("this kernel cannot checkpoint: criu check: %w: %s", err, strings.Join(strings.Fields(output.String()), " "))
	}
	return nil
}

// installProduct swaps each program by rename, since the runtime may be called at any time.
func installProduct(ctx context.Context, m machine.Machine) error {
	for _, name := range pluginNames {
		if err := os.Symlink("rekindle", m.Bin(name)); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	var packages []string
	for _, name := range productPrograms {
		packages = append(packages, "./cmd/"+name)
	}
	return checkout.Build(ctx, "product", packages, func(dir string) error {
		for _, name := range productPrograms {
			content, err := os.ReadFile(filepath.Join(dir, name))
			if err != nil {
				return err
			}
			staged := m.Bin("." + name)
			if err := os.WriteFile(staged, content, 0o755); err != nil {
				return err
			}
			if err := os.Rename(staged, m.Bin(name)); err != nil {
				return err
			}
		}
		return nil
	})
}
