package record

import (
	"errors"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/rekindle-dev/rekindle/internal/disk"
	"github.com/rekindle-dev/rekindle/plugin/container/devices"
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
	// Without the pod's spec, a driver's files cannot be told from the pod's own volumes.
	if p.Facts.Declared && devices.Equipped(spec) {
		for i, m := range b.Mounts {
			b.Mounts[i].Driver = !p.Facts.HasVolumeAt(m.Destination) && m.IsDriverFile()
		}
	}
	return b, err
}

// Created is the bundle's container, whose init has that PID and has not started.
func (b Bundle) Created(pid int) devices.Created {
	return devices.Created{PID: pid, Spec: b.Spec, Rootfs: b.Rootfs, Mounts: b.Mounts}
}

type baselineRecord struct {
	Version Version `json:"version"`
	devices.Baseline
	// Failure says why there is none.
	Failure string `json:"failure,omitempty"`
}

// WriteBaseline records what runc and the hooks have made in a container with devices, or why that is not known.
func (d Dir) WriteBaseline(baseline devices.Baseline, failure error) error {
	r := baselineRecord{Baseline: baseline}
	if failure != nil {
		r.Failure = failure.Error()
	}
	return disk.Write(d.file("baseline.json"), r)
}

// Baseline reads that.
func (d Dir) Baseline() (devices.Baseline, error) {
	r, err := disk.Read[baselineRecord](d.file("baseline.json"))
	if r.Failure != "" {
		err = errors.New(r.Failure)
	}
	return r.Baseline, err
}
