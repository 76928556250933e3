package testenv

import (
	"context"
	"errors"
	"path/filepath"

	"github.com/rekindle-dev/rekindle/test/internal/machine"
	"github.com/rekindle-dev/rekindle/test/internal/node"
	"github.com/rekindle-dev/rekindle/test/internal/registry"
	"github.com/rekindle-dev/rekindle/test/internal/supervisor"
)

// The registry, which runs where there are two nodes, and elsewhere after its Start.
const (
	Registry           = Service(registry.Service)
	RegistryAddress    = registry.Address
	RegistryRepository = registry.Repository
	// RegistryDir holds keys, config.json and ca.crt, and RegistryUser's password in a file of that name.
	RegistryDir  = registry.Dir
	RegistryUser = registry.User
)

// SecondNode is the name of the sharing lane's other Node.
const SecondNode = "node-2"

// secondMachine is seen from the first. Its directory has what it writes under /etc and /var/lib.
func secondMachine() machine.Machine {
	first, _ := machine.Current()
	dir, _ := filepath.EvalSymlinks(first.Neighbour()) // without one, nothing is found in it
	return machine.Machine{Dir: dir}
}

// OnSecondNode returns where the first node sees a path under the second's /var/lib or /etc.
func OnSecondNode(path string) string { return filepath.Join(secondMachine().Dir, path) }

// KillSecondNode ends its kubelet, its daemon and its containerd at once, for good.
func KillSecondNode(ctx context.Context) (err error) {
	for _, name := range []string{"kubelet", string(node.Rekindled), string(node.Containerd)} {
		err = errors.Join(err, supervisor.Client{Socket: secondMachine().Control(), Service: name}.Kill(ctx))
	}
	return err
}
