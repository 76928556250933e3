package record

import (
	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/rekindle-dev/rekindle/plugin/container/mounts"
	"github.com/rekindle-dev/rekindle/plugin/container/runc"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// Bundle is a container as the real runtime sees it.
type Bundle struct {
	Spec   *specs.Spec
	Rootfs string
	Mounts mounts.List
}

// OpenBundle reads the spec of the container that p and d belong to.
func (d Dir) OpenBundle(p Plan, c runc.Container, snapshots store.Store) (Bundle, error) {
	spec, err := c.Spec()
	if err != nil {
		return Bundle{}, err
	}
	b := Bundle{Spec: spec, Rootfs: c.Rootfs(spec)}
	b.Mounts, err = mounts.Classify(spec.Mounts, b.Rootfs, mounts.Owner{
		PodUID: p.Pod.UID, SandboxID: p.SandboxID, ContainerID: p.ContainerID,
		ControlDir: d.ControlDir(), PagesDir: snapshots.Checkout(p.ContainerID).PagesDir(),
	})
	return b, err
}
