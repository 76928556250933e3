package node_test

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/gpus"
	"github.com/rekindle-dev/rekindle/test/testenv/observe"
)

const (
	usesGPU   = "import gpu_array; array = gpu_array.Array(); array.step()"
	roundTrip = "lock checkpoint restore unlock"
)

// cudaWorkload has its GPU's state saved, by a stand-in that the test controls.
func cudaWorkload(t *testing.T, settings ...string) (*workload, gpus.Control) {
	control := gpus.NewControl(t)
	settings = append(settings, warmProbe, httpLifecycle, "gpu: Checkpoint", "ignoreVolumes: ["+gpus.ControlDir+"]")
	w := newWorkload(t, settings...).setup(usesGPU)
	w.container.Mounts = []*runtimeapi.Mount{{HostPath: control.Dir, ContainerPath: gpus.ControlDir}}
	return w, control
}

func TestGPUIsOpenedAfterTheRestore(t *testing.T) {
	t.Parallel()
	vendor := gpus.Declare(t, gpus.Driver)
	w := newWorkload(t, warmProbe, httpLifecycle).setup(`
import gpu_array
array = None
def on_hook(event):
    global array
    if event != 'checkpointing' and not array:
        array = gpu_array.Array()
    return 200`)
	source := w.on(vendor, 0).source()
	clone := w.on(vendor, 1).clone()
	assert.Equal(t, "the result", eval[string](clone, "array.step()"), eval[string](source, "array.step()"))
	assert.Equal(t, "the GPU", eval[string](clone, "array.gpu()"), strings.Repeat("02", 16))
}

func TestGPUStateMovesToAnotherGPU(t *testing.T) {
	t.Parallel()
	vendor := gpus.Declare(t, gpus.Driver)
	w, control := cudaWorkload(t)
	w.security().Capabilities = &runtimeapi.Capability{DropCapabilities: []string{"ALL"}, AddCapabilities: []string{"CHOWN"}}
	// The hooks use the GPU, and so would wait for ever if they came while it was locked.
	w.setup(usesGPU, `
import subprocess
worker = subprocess.Popen([sys.executable, '-uc', 'import gpu_array\na = gpu_array.Array()\nwhile not print(a.step()): input()'],
                          cwd='/app', stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1)
worker.stdout.readline()
idle = subprocess.Popen(['sleep', '999'])
def both():
    print(file=worker.stdin)
    return array.step() + ' ' + worker.stdout.readline()
def on_hook(event):
    array.gpu()
    return 200`)
	source := w.on(vendor, 0).source()
	worker := eval[int](source, "worker.pid")
	calls := func(names ...string) (lines []string) {
		for _, name := range names {
			lines = append(lines, name+" 1 by 0/1", fmt.Sprint(name, " ", worker, " by 0/1"))
		}
		return lines
	}
	clone := w.on(vendor, 1).clone()
	want := calls("lock", "checkpoint", "restore", "unlock", "restore", "unlock")
	assert.Equal(t, "the calls", strings.Join(control.Log(), ", "), strings.Join(want, ", "))
	clone.awaitEvents("checkpointing", "restored")

	results := eval[string](w.on(vendor, 1).withoutRekindle(), "both() + both()")
	assert.Equal(t, "the source's results", eval[string](source, "both() + both()"), results)
	assert.Equal(t, "the clone's results", eval[string](clone, "both() + both()"), results)
	assert.Equal(t, "the clone's GPU", eval[string](clone, "array.gpu()"), strings.Repeat("02", 16))
	assert.Equal(t, "the results on the source's GPU", eval[string](w.on(vendor, 0).clone(), "both() + both()"), results)
	if mapped := w.snapshots()[0].MappedBytes; mapped < 2*16<<20 {
		t.Errorf("%d bytes are mapped, which is less than the two processes had on the GPU", mapped)
	}
}

func TestWhatTheDriverCannotSaveIsRefusedBeforeTheLock(t *testing.T) {
	t.Parallel()
	const maps = `
import mmap
def hold(path, size):
    with open(path, 'w+b') as f:
        f.truncate(size)
        return mmap.mmap(f.fileno(), size)`
	for _, c := range []struct {
		name, driver, fault, setup, reason, says string
		change                                   func(*workload, gpus.Vendor) *workload
	}{
		{name: "an old driver", driver: "565.57.01", says: `driver "565.57.01" cannot`},
		{name: "vGPU", fault: "gpu is virtual", says: "vGPU"},
		{name: "MIG", fault: "gpu is partitioned", says: "MIG"},
		{name: "the node's memory", fault: "gpu is full", says: "the node's free memory"},
		{name: "NVML fails", fault: "nvml fails", reason: "CaptureFailed", says: "NVML error 9"},
		{name: "no state", fault: "state fails", reason: "CaptureFailed", says: "ask for the state of process 1"},
		{name: "managed memory", setup: "managed = hold('/dev/nvidia-uvm', 4 << 20)", says: "managed memory"},
		{name: "IPC", setup: "handles = hold('/dev/shm/cuda.shm.0.1.1', 4096)", says: "CUDA IPC"},
		{name: "RDMA", setup: "os.mkdir('/dev/infiniband'); verbs = hold('/dev/infiniband/uverbs0', 4096)", says: "RDMA"},
		{name: "a forked child", setup: "os.fork() or signal.pause()", says: "forked without exec"},
		{name: "cuRAND", setup: "generator = hold('/tmp/libcurand.so.10', 4096)", reason: "UnknownGenerator", says: "cuRAND"},
		{name: "MPS", says: "MPS", change: func(w *workload, _ gpus.Vendor) *workload {
			return w.env("CUDA_MPS_PIPE_DIRECTORY", "/mps")
		}},
		{name: "several GPUs", says: "--launch-job", change: func(w *workload, v gpus.Vendor) *workload { return w.on(v, 0, 1) }},
		{name: "the limit", fault: "gpu is full", says: "raise that to", change: func(w *workload, _ gpus.Vendor) *workload {
			w.limit(&runtimeapi.LinuxContainerResources{MemoryLimitInBytes: 256 << 20})
			return w
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			vendor := gpus.Declare(t, cmp.Or(c.driver, gpus.Driver))
			w, control := cudaWorkload(t)
			w = w.setup(usesGPU, maps, c.setup).on(vendor, 0)
			if c.change != nil {
				w = c.change(w, vendor)
			}
			control.Inject(c.fault)
			r := w.start()
			r.expect(observe.Capture, cmp.Or(c.reason, "Unsupported"), c.says)
			r.awaitEvents("checkpointing", "failed")
			assert.Equal(t, "the calls", control.Calls(), "")
		})
	}
}

func TestSourceGetsItsGPUBackOrIsEnded(t *testing.T) {
	t.Parallel()
	vendor := gpus.Declare(t, gpus.Driver)
	for _, c := range []struct {
		fault, setup, calls string
		// reason is "" if the source is ended.
		reason, says string
	}{
		{fault: "lock fails", calls: "lock", reason: "CaptureFailed", says: "lock process 1"},
		{fault: "lock lies", calls: "lock unlock", reason: "CaptureFailed", says: "lock process 1"},
		{fault: "lock waits", calls: "lock", reason: "CaptureFailed", says: "CUDA_ERROR_NOT_READY"},
		{fault: "checkpoint fails", calls: "lock checkpoint unlock", reason: "CaptureFailed", says: "checkpoint process 1"},
		{fault: "checkpoint lies", calls: roundTrip, reason: "CaptureFailed", says: "checkpoint process 1"},
		{fault: "restore lies", calls: roundTrip, reason: "Captured"},
		{fault: "unlock lies", calls: roundTrip, reason: "Captured"},
		{setup: "nvml = open('/dev/nvidiactl')", calls: roundTrip, reason: "Unsupported", says: "other than through CUDA"},
		{setup: "s = socket.socket(proto=262)", calls: roundTrip, reason: "Unsupported", says: "MPTCP"},
		{fault: "checkpoint breaks", calls: "lock checkpoint", says: "as failed"},
		{fault: "checkpoint waits", calls: "lock checkpoint", says: "did not answer"},
		{fault: "restore fails", calls: "lock checkpoint restore restore", says: "restore process 1"},
		{fault: "unlock fails", calls: roundTrip + " unlock", says: "unlock process 1"},
	} {
		t.Run(cmp.Or(c.fault, c.says), func(t *testing.T) {
			timeout := 60
			if strings.HasSuffix(c.fault, "waits") {
				timeout = 4
			}
			w, control := cudaWorkload(t, fmt.Sprint("checkpointTimeoutSeconds: ", timeout))
			control.Inject(c.fault)
			r := w.setup(usesGPU, c.setup).on(vendor, 0).start()
			if c.reason == "" {
				r.expect(observe.GPU, "GPULost", c.says)
				assert.Equal(t, "the exit code", r.awaitExit().GetExitCode(), 137)
			} else {
				r.expect(observe.Capture, c.reason, c.says)
				r.awaitTrue("events[-1] in ('captured', 'failed')")
				r.check("array.step() == '" + secondStep() + "'")
			}
			assert.Equal(t, "the calls", control.Calls(), c.calls)
		})
	}
}

func TestDriverIsCalledAsTheContainersUser(t *testing.T) {
	t.Parallel()
	w, control := cudaWorkload(t)
	w.security().RunAsUser = &runtimeapi.Int64Value{Value: 1234}
	control.Inject("checkpoint lies") // CRIU cannot dump such a user on every machine
	w.on(gpus.Declare(t, gpus.Driver), 0).start().listening().awaitEvents("checkpointing", "failed")
	want := strings.ReplaceAll(roundTrip+" ", " ", " 1 by 1234/0,")
	assert.Equal(t, "the calls", strings.Join(control.Log(), ",")+",", want)
}

func TestSourceWithASlowDriverRunsOn(t *testing.T) {
	t.Parallel()
	w, control := cudaWorkload(t, "checkpointTimeoutSeconds: 4")
	control.Inject("checkpoint waits")
	r := w.on(gpus.Declare(t, gpus.Driver), 0).start()
	r.expect(observe.Capture, "CaptureFailed", "did not answer")
	control.Inject("")
	r.awaitEvents("checkpointing", "failed")
	r.check("array.step() == '" + secondStep() + "'")
	assert.Equal(t, "the calls", control.Calls(), roundTrip)
}

// secondStep is the digest of gpu_array's words after two runs of its kernel.
func secondStep() string {
	sum := sha256.New()
	words := make([]uint32, 1<<20)
	for i := range words {
		words[i] = (binary.LittleEndian.Uint32([]byte("seed"))*3+uint32(i))*3 + uint32(i)
	}
	_ = binary.Write(sum, binary.LittleEndian, words) // a hash takes all
	return fmt.Sprintf("%x", sum.Sum(nil))
}

func TestCloneWithoutItsGPUStartsCold(t *testing.T) {
	t.Parallel()
	vendor := gpus.Declare(t, gpus.Driver)
	for _, c := range []struct{ driver, fault, says string }{
		{fault: "restore breaks", says: "restore process 1"},
		{fault: "unlock fails", says: "unlock process 1"},
		{fault: "restore waits", says: "did not answer"},
		{driver: "570.86.10", says: "only on the GPU that it had"},
	} {
		t.Run(cmp.Or(c.fault, c.driver), func(t *testing.T) {
			vendor := vendor
			if c.driver != "" {
				vendor = gpus.Declare(t, c.driver)
			}
			timeout := 60
			if c.fault == "restore waits" {
				timeout = 10
			}
			w, control := cudaWorkload(t, fmt.Sprint("restoreTimeoutSeconds: ", timeout))
			source := w.on(vendor, 0).source()
			control.Inject(c.fault)
			cold := w.on(vendor, 1).start()
			control.Inject("")
			cold.expect(observe.Start, "RestoreFailed", "bring back the GPU's state", c.says)
			cold.listening().check("token != '" + source.token() + "' and array.step() == '" + secondStep() + "'")
		})
	}
}

func TestGPUComesBackAfterTheDaemonIsKilled(t *testing.T) {
	vendor := gpus.Declare(t, gpus.Driver)
	for _, call := range []string{"checkpoint", "restore"} {
		t.Run(call, func(t *testing.T) {
			w, control := cudaWorkload(t)
			control.Inject(call + " waits")
			r := w.on(vendor, 0).start()
			eventually(t, "the call", func() error {
				if !strings.HasSuffix(control.Calls(), call) {
					return fmt.Errorf("the calls are %q", control.Calls())
				}
				return nil
			})
			assert.Must(t, testenv.Rekindled.Kill(t.Context()))
			control.Inject("")
			assert.Must(t, testenv.Rekindled.Start(t.Context()))
			r.awaitTrue("events[-1] in ('captured', 'failed')")
			r.check("array.step() == '" + secondStep() + "'")
			assert.Equal(t, "the calls", control.Calls(), roundTrip)
		})
	}
}

func TestDoctorFindsTheGPU(t *testing.T) {
	t.Parallel()
	gpus.Declare(t, gpus.Driver)
	report, _ := exec.CommandContext(t.Context(), "rekindle", "doctor", "--only", "node").CombinedOutput() // other checks may fail
	contains(t, string(report), "driver "+gpus.Driver+" and 2 GPUs, through CDI")
}
