package node_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/gpus"
	"github.com/rekindle-dev/rekindle/test/testenv/observe"
)

// on is a variant whose pod is given those devices.
func (w *workload) on(vendor gpus.Vendor, numbers ...int) *workload {
	v := w.variant(w.t)
	v.container.CDIDevices = nil
	for _, number := range numbers {
		v.container.CDIDevices = append(v.container.CDIDevices, &runtimeapi.CDIDevice{Name: vendor.Device(number)})
	}
	return v
}

// withoutRekindle starts a replica on runc itself.
func (w *workload) withoutRekindle() *replica {
	v := w.variant(w.t)
	v.pod.RuntimeHandler = ""
	v.pod.Annotations = map[string]string{}
	return v.start().listening()
}

func (r *replica) listening() *replica {
	r.t.Helper()
	eventually(r.t, "the cold start", func() error {
		_, err := observe.Eval[string](r.t.Context(), r.server, "token")
		return err
	})
	return r
}

// equipment lists all that a container has from its devices, and which of the two GPUs its cgroup lets it open.
const equipment = `
import ctypes, glob, re, stat
def describe(path):
    s = os.lstat(path)
    content = os.readlink(path) if stat.S_ISLNK(s.st_mode) else open(path).read()[:40] if stat.S_ISREG(s.st_mode) else s.st_rdev
    return f'{path} {s.st_mode:o} {s.st_uid} {content!r}'
def opens(minor):
    os.mknod('/dev/tried', stat.S_IFCHR | 0o600, os.makedev(10, minor))
    try:
        return os.close(os.open('/dev/tried', os.O_RDONLY))
    except PermissionError:
        return 'denied'
    finally:
        os.remove('/dev/tried')
paths = [p for g in ('/dev/*', '/dev/dri/**', '/etc/nvidia/*', '/run/hook-*/**') for p in glob.glob(g, recursive=True)]
seen = [describe(p) for p in paths + ['/proc/loadavg', '/opt/driver/bound']]
seen += [' '.join(m.split()[4:6]) for m in open('/proc/self/mountinfo') if re.search('hook-|loadavg|driver', m.split()[4])]
seen += [f'{opens(237)} {opens(229)} {ctypes.CDLL("libcuda.so.1").cuGetErrorName(0, ctypes.create_string_buffer(8))}']
'\n'.join(sorted(re.sub(r'hook-\w+', 'hook-X', line) for line in seen))`

func TestCloneHasItsOwnDevices(t *testing.T) {
	t.Parallel()
	vendor := gpus.Declare(t, gpus.Driver)
	const holds = `import ctypes; library = ctypes.CDLL('libcuda.so.1'); held = open('/opt/driver/bound')`
	const changes = `
os.remove('/etc/nvidia/removable'); open('/etc/nvidia/own', 'w').write('by the application')
os.remove('/dev/stdin'); open('/dev/dri/own', 'w').write('by the application'); os.chmod('/dev/full', 0o600)`
	for name, w := range map[string]*workload{
		"changes of its own": newWorkload(t, warmProbe).setup(holds, changes),
		"a read-only root":   newWorkload(t, warmProbe).setup(holds),
	} {
		t.Run(name, func(t *testing.T) {
			w.t = t
			w.security().ReadonlyRootfs = name == "a read-only root"
			w.pod.SharePID = name == "a read-only root"
			source := w.on(vendor, 0).source()
			other := w.on(vendor, 1)
			other.pod.Annotations[checkpointKey] = "again"
			other.pod.Annotations["rekindle.dev/snapshot"] = "auto"
			clone := other.clone()
			assert.Equal(t, "the token", clone.token(), source.token())
			clone.expect(observe.Capture, "Captured")
			want := eval[string](w.on(vendor, 1).withoutRekindle(), equipment)
			contains(t, want, "/dev/nvidia1 ", "pci-0000:20", "params for nvidia1", "for-nvidia1", "denied None")
			assert.Equal(t, "the clone's equipment", eval[string](clone, equipment), want)
			clone.check(`held.read().startswith('#!/bin/sh')`)

			back := w.on(vendor, 0)
			back.pod.Annotations[restoreFromKey] = "again"
			assert.Equal(t, "the next clone's equipment", eval[string](back.clone(), equipment), eval[string](source, equipment))
		})
	}
}

func TestDeviceWithoutHooks(t *testing.T) {
	t.Parallel()
	given := func(w *workload, number int, host string) *workload {
		v := w.variant(t)
		path := fmt.Sprint("/dev/card", number)
		v.container.Devices = []*runtimeapi.Device{{HostPath: host, ContainerPath: path, Permissions: "rw"}}
		return v
	}
	w := newWorkload(t, warmProbe)
	dir := t.TempDir()
	for name, minor := range map[string]uint32{"first": 237, "second": 229} {
		assert.Must(t, unix.Mknod(filepath.Join(dir, name), unix.S_IFCHR|0o600, int(unix.Mkdev(10, minor))))
	}
	given(w, 0, filepath.Join(dir, "first")).source()
	clone := given(w, 1, filepath.Join(dir, "second")).clone()
	clone.check(`not os.path.exists('/dev/card0') and os.minor(os.fstat(os.open('/dev/card1', os.O_RDWR)).st_rdev) == 229`)
}

func TestOtherDriverOrCountIsAMismatch(t *testing.T) {
	t.Parallel()
	vendor := gpus.Declare(t, gpus.Driver)
	w := newWorkload(t, warmProbe)
	w.on(vendor, 0).source()
	w.on(gpus.Declare(t, "580.65.07"), 0).start().expect(observe.Start, "SnapshotMismatch", "libcuda.so.580.65.07")
	w.on(vendor, 0, 1).start().expect(observe.Start, "SnapshotMismatch", "device list differs")
}

func TestFailingHookLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	// It fails once, and so only for the restore.
	flag := filepath.Join(t.TempDir(), "fail")
	vendor := gpus.Declare(t, gpus.Driver, gpus.CreateHook("fail-once", flag))
	w := newWorkload(t, warmProbe).on(vendor, 0)
	source := w.source()
	assert.Must(t, os.WriteFile(flag, nil, 0o600))
	cold := w.start()
	cold.expect(observe.Start, "RestoreFailed", "the hook was told to fail")
	assert.Equal(t, "the equipment", eval[string](cold.listening(), equipment), eval[string](source, equipment))
}

func TestDevicesThatAreRefused(t *testing.T) {
	t.Parallel()
	legacy := filepath.Join(t.TempDir(), "nvidia-container-runtime-hook")
	assert.Must(t, os.Symlink("/bin/true", legacy))
	for _, c := range []struct {
		name, setup string
		hooks       []gpus.Hook
		says        []string
	}{
		{"legacy injection", "", []gpus.Hook{{Name: "prestart", Path: legacy}}, []string{"legacy injection", "cdi-cri"}},
		{"a hook at the start", "", []gpus.Hook{{Name: "startContainer", Path: "/bin/true"}}, []string{"startContainer"}},
		{
			"a write to a hook's tmpfs", "import glob; open(glob.glob('/run/hook-*')[0] + '/own', 'w').close()", nil,
			[]string{"was written to"},
		},
		{
			"an open GPU", "import subprocess; child = subprocess.Popen(['sleep', '999'], stdin=os.open('/dev/nvidia0', os.O_RDWR))\n" +
				"os.closerange(3, 99)", nil,
			[]string{`("sleep") holds the GPU's device "/dev/nvidia0"`, "postRestore", "gpu: Checkpoint"},
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := newWorkload(t, warmProbe, httpLifecycle).setup(c.setup).on(gpus.Declare(t, gpus.Driver, c.hooks...), 0)
			r := w.start()
			r.expect(observe.Capture, "Unsupported", c.says...)
			r.awaitTrue("events[-1:] == ['failed']")
		})
	}
}
