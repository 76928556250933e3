package lane

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"

	"golang.org/x/sync/errgroup"

	"github.com/rekindle-dev/rekindle/test/internal/cluster"
	"github.com/rekindle-dev/rekindle/test/internal/guest"
	"github.com/rekindle-dev/rekindle/test/internal/image"
	"github.com/rekindle-dev/rekindle/test/internal/machine"
	"github.com/rekindle-dev/rekindle/test/internal/node"
	"github.com/rekindle-dev/rekindle/test/internal/progress"
	"github.com/rekindle-dev/rekindle/test/internal/registry"
)

const provisionRole = "testenv-provision"

// A plan is what the process inside is told.
type plan struct {
	Request
	Node  node.Config
	First machine.Machine
	Guest guest.Parts
}

func provisionInside(ctx context.Context, m machine.Machine, p plan) error {
	encoded, err := json.Marshal(p)
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, "/proc/self/exe", string(encoded))
	cmd.Args[0] = provisionRole
	cmd.Env = environ(m, p.Lane)
	cmd.Stdout, cmd.Stderr = os.Stderr, os.Stderr
	defer progress.IfSlow("starting the " + string(p.Lane))()
	if err := m.Enter(cmd); err != nil {
		return err
	}
	if cmd.Wait() != nil {
		return errors.New("the " + string(p.Lane) + " did not start; " + keepLogs(m, p.Lane))
	}
	return nil
}

func provision(encoded string) error {
	var p plan
	if err := json.Unmarshal([]byte(encoded), &p); err != nil {
		return err
	}
	m, inside := machine.Current()
	if !inside {
		return errors.New("refusing to provision the host")
	}
	ctx := context.Background()
	if Of(m) != "" {
		return refresh(ctx, p)
	}
	if err := boot(ctx, p); err != nil {
		return err
	}
	return os.WriteFile(laneFile(m), []byte(p.Lane), 0o600)
}

func boot(ctx context.Context, p plan) error {
	if err := node.Boot(ctx, p.Node); err != nil {
		return err
	}
	if err := install(ctx, p); err != nil {
		return err
	}
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() error { return importStandardImages(groupCtx) })
	if p.Node.Number != node.First {
		group.Go(func() error { return cluster.Join(groupCtx, p.First, p.Node.Number) })
	} else if p.Lane.hasKubernetes() {
		group.Go(func() error { return cluster.Boot(groupCtx) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	if !p.Lane.hasKubernetes() {
		return nil
	}
	// It would otherwise sit out its back-off from the time before the API server.
	if err := node.Rekindled.Client().Stop(ctx); err != nil {
		return err
	}
	if err := node.StartRekindled(ctx); err != nil || p.Lane != VM {
		return err
	}
	m, _ := machine.Current()
	for _, version := range p.Lane.versions() {
		if _, err := Release(ctx, m, version); err != nil {
			return err
		}
	}
	// The guest gets the images that this node has.
	for _, name := range p.Images {
		if err := image.Import(ctx, name); err != nil {
			return err
		}
	}
	return guest.Boot(ctx, p.Guest, p.Node)
}

// refresh also starts what an interrupted test may have left stopped.
func refresh(ctx context.Context, p plan) error {
	if err := node.Rekindled.Client().Stop(ctx); err != nil {
		return err
	}
	if err := node.StartContainerd(ctx); err != nil {
		return err
	}
	if p.Lane.hasKubernetes() && p.Node.Number == node.First {
		if err := cluster.StartAPIServer(ctx); err != nil {
			return err
		}
		if err := cluster.ForgetNodesAfter(ctx, p.lastNode()); err != nil {
			return err
		}
		if err := cluster.InstallRekindle(ctx); err != nil {
			return err
		}
	}
	if err := importStandardImages(ctx); err != nil {
		return err
	}
	return install(ctx, p)
}

func install(ctx context.Context, p plan) error {
	if p.Node.Registry != "" && p.Node.Number == node.First {
		if err := registry.Start(ctx); err != nil {
			return err
		}
	}
	return p.Node.Install(ctx)
}

func importStandardImages(ctx context.Context) error {
	for _, name := range standardImages {
		if err := image.Import(ctx, name); err != nil {
			return err
		}
	}
	return nil
}
