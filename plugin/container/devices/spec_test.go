package devices

import (
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
)

func specWith(env ...string) *specs.Spec {
	card := specs.LinuxDevice{Path: "/dev/nvidia0", Type: "c", Major: 195}
	return &specs.Spec{Process: &specs.Process{Env: env}, Linux: &specs.Linux{Devices: []specs.LinuxDevice{card}}}
}

func TestInjected(t *testing.T) {
	const runc, wrapper = "/usr/bin/runc", "/usr/local/nvidia/toolkit/nvidia-container-runtime.cdi"
	bare, mounted := specWith(), specWith()
	bare.Linux.Devices = nil
	mounted.Mounts = []specs.Mount{{Destination: "/var/run/nvidia-container-devices/GPU-1"}}
	for name, c := range map[string]struct {
		spec           *specs.Spec
		runtime        string
		requests, want bool
	}{
		"CDI under the wrapper":        {specWith("CUDA_VERSION=12", "NVIDIA_VISIBLE_DEVICES=void"), wrapper, true, false},
		"no GPU under the wrapper":     {bare, wrapper, false, false},
		"a CUDA image under runc":      {specWith("NVIDIA_VISIBLE_DEVICES=all"), runc, false, false},
		"the variable":                 {specWith("NVIDIA_VISIBLE_DEVICES=GPU-1"), wrapper, false, true},
		"an old image":                 {specWith("CUDA_VERSION=9"), wrapper, false, true},
		"a mount that names the GPU":   {mounted, wrapper, false, true},
		"a request that has no device": {bare, runc, true, true},
	} {
		if got := Injected(c.spec, c.runtime, c.requests); got != c.want {
			t.Errorf("%s: injected = %v", name, got)
		}
	}
}

func TestWhichDevicesMayBeOtherOnes(t *testing.T) {
	privileged, block, hooked, fuse := specWith(), specWith(), specWith(), specWith()
	fuse.Linux.Devices[0].Path = "/dev/fuse"
	privileged.Linux.Resources = &specs.LinuxResources{Devices: []specs.LinuxDeviceCgroup{{Allow: true, Access: "rwm"}}}
	block.Linux.Devices[0].Type = "b"
	hooked.Hooks = &specs.Hooks{CreateRuntime: make([]specs.Hook, 1)}
	for name, spec := range map[string]*specs.Spec{"privileged": privileged, "block": block, "hooked": hooked, "fuse": fuse} {
		if Equipped(spec) {
			t.Errorf("%s: a clone would get other devices", name)
		}
	}
	if !Equipped(specWith()) {
		t.Error("a clone would not get its own GPU")
	}
}
