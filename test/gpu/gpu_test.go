// Package gpu_test runs CUDA programs on real GPUs, cold and restored.
package gpu_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/rekindle-dev/rekindle/criu/gpu"
	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/cri"
	"github.com/rekindle-dev/rekindle/test/testenv/gpus"
	"github.com/rekindle-dev/rekindle/test/testenv/observe"
	"github.com/rekindle-dev/rekindle/test/testenv/pods"
	"github.com/rekindle-dev/rekindle/test/testenv/wait"
)

var standIn = flag.Bool("stand-in", false, "check these tests themselves, with the stand-in for libcuda and PyTorch on the CPU")

func TestMain(m *testing.M) {
	flag.Parse()
	if _, err := exec.LookPath("nvidia-ctk"); !*standIn && (gpu.ThisNode.Driver() == "" || err != nil) {
		fmt.Println("skipping the GPU lane: it needs an NVIDIA GPU with its driver loaded, and nvidia-ctk from the container toolkit")
		return
	}
	os.Exit(testenv.Main(m, testenv.NodeLane, torchImage()))
}

func torchImage() testenv.Image {
	if *standIn {
		return testenv.TorchImage
	}
	return testenv.TorchCUDAImage
}

// devices returns the CDI names of the source's GPU and of the clone's, which is another if the machine has two.
func devices(t *testing.T) (first, second string) {
	if *standIn {
		vendor := gpus.Declare(t, gpus.Driver)
		return vendor.Device(0), vendor.Device(1)
	}
	generate := exec.CommandContext(t.Context(), "nvidia-ctk", "cdi", "generate", "--output=/var/run/cdi/nvidia.yaml")
	if output, err := generate.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	cards := gpu.ThisNode.Cards()
	if len(cards) > 1 && cards[0].Model == cards[1].Model && gpu.ThisNode.Driver().AtLeast(gpu.MovingDriver) {
		return "nvidia.com/gpu=0", "nvidia.com/gpu=1"
	}
	return "nvidia.com/gpu=0", "nvidia.com/gpu=0"
}

// Each program has open_gpu, and then answer, whose results depend on the earlier ones.
const (
	cudaProgram = `
import gpu_array
def open_gpu():
    global answer
    answer = gpu_array.Array().step
    answer()`

	torchProgram = `
import hashlib, torch
device = 'cuda' if torch.version.cuda else 'cpu'
torch.manual_seed(1)
model = torch.nn.TransformerEncoder(torch.nn.TransformerEncoderLayer(512, 8, batch_first=True), 6).eval()
x = torch.randn(1, 32, 512)
def answer():
    global x
    with torch.no_grad():
        x = model(x)
    return hashlib.sha256(str(x.tolist()).encode()).hexdigest()
def open_gpu():
    global x
    model.to(device)
    x = x.to(device)
    answer()`
)

var modes = map[string]string{
	"Closed": `
import functools
open_gpu = functools.cache(open_gpu)
on_hook = lambda event: open_gpu() or 200`,
	"Checkpoint": "open_gpu()",
}

const settings = `
name: main
gpu: %s
allow: [SharedRandom]
checkpointReadinessProbe: {httpGet: {path: /warm, port: 8080}}
lifecycle:
  postCheckpoint: {httpPost: {path: /hook, port: 8080}, timeoutSeconds: 60}
  postRestore: {httpPost: {path: /hook, port: 8080}, timeoutSeconds: 60}`

func TestCloneGivesTheResultsOfAColdStart(t *testing.T) {
	assert.Must(t, testenv.NeedImage(t.Context(), torchImage()))
	first, second := devices(t)
	for name, program := range map[string]string{"CUDA": cudaProgram, "PyTorch": torchProgram} {
		for mode, opens := range modes {
			t.Run(name+"/"+mode, func(t *testing.T) {
				client, ours := pods.InNewNamespace(t)
				ours.Annotations["rekindle.dev/containers"] = fmt.Sprintf(settings, mode)
				plain := cri.PodConfig{Namespace: ours.Namespace}
				run := func(pod cri.PodConfig, device, opens string) (*cri.Container, time.Time) {
					container, _ := pods.Template{Pod: pod, Container: &runtimeapi.ContainerConfig{
						Image: &runtimeapi.ImageSpec{Image: string(torchImage())}, Command: observe.Puppet(program, opens),
						CDIDevices: []*runtimeapi.CDIDevice{{Name: device}},
					}}.Create(t, client)
					began := time.Now()
					assert.Must(t, container.Start(t.Context()))
					return container, began
				}
				source, _ := run(ours, first, opens)
				pods.Expect(t, source, observe.Capture, "Captured")
				cold, began := run(plain, second, "open_gpu()")
				want := answers(t, cold)
				coldTime := time.Since(began)
				clone, began := run(ours, second, opens)
				got := answers(t, clone)
				cloneTime := time.Since(began)

				pods.Expect(t, clone, observe.Start, "Restored")
				assert.Equal(t, "the clone's results", got, want)
				assert.Equal(t, "the source's results", answers(t, source), want)
				t.Logf("from %s to %s, the first results took %v cold and %v restored: %.2f of the cold start",
					first, second, coldTime.Round(time.Millisecond), cloneTime.Round(time.Millisecond),
					cloneTime.Seconds()/coldTime.Seconds())
			})
		}
	}
}

func answers(t *testing.T, container *cri.Container) string {
	server := observe.ServerAt(container.Pod.IP)
	assert.Must(t, wait.For(t.Context(), observe.Patience, "the server", func(ctx context.Context) error {
		_, err := observe.Eval[string](ctx, server, "token")
		return err
	}))
	results, err := observe.Eval[string](t.Context(), server, "answer() + answer()")
	assert.Must(t, err)
	return results
}
