package fingerprint

import (
	"cmp"
	"errors"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/rekindle-dev/rekindle/criu/gpu"
	"github.com/rekindle-dev/rekindle/plugin/container/devices"
)

// addDevices compares the kinds of devices where each pod is given its own, and else the devices themselves.
func (b *builder) addDevices(spec *specs.Spec) {
	byPath := func(a, b specs.LinuxDevice) int { return cmp.Compare(a.Path, b.Path) }
	list := digestJSON(slices.SortedFunc(slices.Values(spec.Linux.Devices), byPath))
	access := digestJSON(cmp.Or(spec.Linux.Resources, &specs.LinuxResources{}).Devices)
	b.parts["device-list"] = Part{Digest: list}
	b.parts["device-access"] = Part{Digest: access}
	if devices.Equipped(spec) {
		nodes, rules := devices.Kinds(spec)
		b.parts["device-list"] = Part{Digest: digestJSON(nodes), Exact: list}
		b.parts["device-access"] = Part{Digest: digestJSON(rules), Exact: access}
	}
	add(b, "oci-hook-list", devices.HookKinds(spec))
}

// HasSameDevices reports whether the container has the very devices that a source of format 1 had.
func (f Fingerprint) HasSameDevices(source Fingerprint) bool {
	return f["device-list"].Exact == source["device-list"].Digest
}

// addGPUs covers what a process can learn of NVIDIA's GPUs, and compile for, without keeping one open.
func (b *builder) addGPUs(spec *specs.Spec, node gpu.Node, savesState bool) {
	minors := devices.CardMinors(spec)
	if len(minors) == 0 || !devices.Equipped(spec) && !savesState {
		return
	}
	driver := node.Driver()
	var models, uuids []string
	for _, card := range node.Cards() {
		if slices.Contains(minors, card.Minor) {
			models = append(models, card.Model)
			uuids = append(uuids, card.UUID)
		}
	}
	if driver == "" || len(models) != len(minors) {
		b.fail(errors.New("/proc/driver/nvidia does not list the container's GPUs; check that NVIDIA's driver is loaded"))
	}
	add(b, "GPU-driver", driver)
	add(b, "GPU-model", models)
	if savesState && !driver.AtLeast(gpu.MovingDriver) {
		add(b, "GPU", uuids)
	}
}
