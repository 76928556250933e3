package fingerprint

import (
	"fmt"
	"slices"
	"testing"
	"testing/fstest"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/rekindle-dev/rekindle/criu/gpu"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
)

// given is a pod's GPU, on a node with two of one model and one of another.
type given struct {
	driver  string
	minor   int64
	access  string
	setting settings.GPU
}

func (g given) fingerprint(t *testing.T) Fingerprint {
	version := "NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  " + g.driver + "  Release Build\n"
	node := fstest.MapFS{"proc/driver/nvidia/version": {Data: []byte(version)}}
	for minor, id := range []string{"0x2330", "0x2330", "0x20b0"} {
		address := fmt.Sprintf("0000:%d1:00.0", minor)
		information := fmt.Sprintf("Model: \t\t Unknown\nGPU UUID: \t GPU-%d\nDevice Minor: \t %[1]d\n", minor)
		node["proc/driver/nvidia/gpus/"+address+"/information"] = &fstest.MapFile{Data: []byte(information)}
		node["sys/bus/pci/devices/"+address+"/device"] = &fstest.MapFile{Data: []byte(id + "\n")}
	}
	f := newFixture(t)
	f.GPUs = gpu.Node{FS: node}
	f.Settings.GPU = g.setting
	f.Spec.Linux.Devices = []specs.LinuxDevice{{Path: fmt.Sprint("/dev/nvidia", g.minor), Type: "c", Major: 195, Minor: g.minor}}
	f.Spec.Linux.Resources.Devices = []specs.LinuxDeviceCgroup{
		{Allow: true, Type: "c", Major: new(int64(195)), Minor: &g.minor, Access: g.access},
	}
	link := fmt.Sprintf("../card%d::/dev/dri/by-path/pci-0000:%[1]d1:00.0-card", g.minor)
	f.Spec.Hooks = &specs.Hooks{CreateContainer: []specs.Hook{{Path: "/hook", Args: []string{"hook", "--link", link}}}}
	computed, _ := f.compute()
	return computed
}

func TestGPUsOfOneKindAreAlike(t *testing.T) {
	const recent, old = "580.65.06", "570.86.10"
	for _, c := range []struct {
		source, clone given
		want          Differences
	}{
		{given{recent, 0, "rw", ""}, given{recent, 1, "rw", ""}, nil},
		{given{recent, 0, "rw", settings.GPUCheckpoint}, given{recent, 1, "rw", settings.GPUCheckpoint}, nil},
		{given{old, 0, "rw", ""}, given{old, 1, "rw", ""}, nil},
		{given{old, 0, "rw", settings.GPUCheckpoint}, given{old, 1, "rw", settings.GPUCheckpoint}, Differences{"GPU"}},
		{given{recent, 0, "rw", ""}, given{recent, 2, "rw", ""}, Differences{"GPU model"}},
		{given{recent, 0, "rw", ""}, given{"580.65.07", 0, "rw", ""}, Differences{"GPU driver"}},
		{given{recent, 0, "rw", ""}, given{recent, 0, "r", ""}, Differences{"device access"}},
	} {
		source, clone := c.source.fingerprint(t), c.clone.fingerprint(t)
		sameKey := source.Key(automatic()) == clone.Key(automatic())
		if got := clone.Differences(source, automatic()); !slices.Equal(got, c.want) || sameKey != (c.want == nil) {
			t.Errorf("%v from %v: %q differ, want %q; equal keys: %v", c.clone, c.source, got, c.want, sameKey)
		}
	}
}

func TestFormat1FitsOnlyTheSameDevices(t *testing.T) {
	with := func(minor int64) (Fingerprint, []specs.LinuxDevice) {
		f := newFixture(t)
		f.Spec.Linux.Devices = []specs.LinuxDevice{{Path: "/dev/video0", Type: "c", Major: 4000, Minor: minor}}
		computed, _ := f.compute()
		return computed, f.Spec.Linux.Devices
	}
	stored, list := with(0)
	stored["device-list"] = Part{Digest: digestJSON(list)}
	stored["device-access"] = Part{Digest: digestJSON[[]specs.LinuxDeviceCgroup](nil)}
	for minor, want := range []Differences{nil, {"device list"}} {
		own, _ := with(int64(minor))
		if got := own.Differences(stored, Scope{}); !slices.Equal(got, want) {
			t.Errorf("with minor %d, %q differ, want %q", minor, got, want)
		}
	}
}
