package node_test

import (
	"net/http"
	"os"
	"path"
	"testing"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/observe"
)

type exampleAnswer struct{ Pod, Model, Random, Upstream string }

func example(t *testing.T, image testenv.Image, settingsFile string, command ...string) *workload {
	assert.Must(t, testenv.NeedImage(t.Context(), image))
	settings, err := os.ReadFile("../workloads/" + settingsFile)
	assert.Must(t, err)
	w := newWorkload(t).env("POD_NAME", "$(name)").env("UPSTREAM", echoServer(t).String())
	w.pod.Annotations[containersKey] = string(settings)
	w.container.Image = &runtimeapi.ImageSpec{Image: string(image)}
	w.container.Command = command
	w.container.Annotations = map[string]string{"io.kubernetes.container.ports": `[{"name":"http","containerPort":8080}]`}
	w.security().ReadonlyRootfs = image == testenv.ScratchImage
	return w
}

func (r *replica) askExample() exampleAnswer {
	r.t.Helper()
	answer, err := observe.Ask[exampleAnswer](r.t.Context(), r.server, http.MethodGet, "/", "")
	assert.Must(r.t, err)
	assert.Equal(r.t, "name", answer.Pod, r.Pod.Name)
	assert.Equal(r.t, "upstream's answer", answer.Upstream, r.Pod.Name)
	return answer
}

func TestExamplesRenewThemselves(t *testing.T) {
	t.Parallel()
	for _, e := range []struct {
		image    testenv.Image
		settings string
		command  []string
	}{
		{testenv.ScratchImage, "example-go/containers.yaml", []string{"/usr/local/bin/example-go"}},
		{testenv.WorkloadsImage, "python/example.yaml", []string{"python3", "/app/example.py"}},
		{testenv.JavaImage, "java/example.yaml", []string{"java", "/app/Example.java"}},
		{testenv.NodeImage, "node/example.yaml", []string{"node", "/app/example.js"}},
	} {
		t.Run(path.Dir(e.settings), func(t *testing.T) {
			w := example(t, e.image, e.settings, e.command...)
			source := w.source().askExample()
			first := w.clone().askExample()
			second := w.clone().askExample()
			assert.Equal(t, "model", first.Model, source.Model)
			assert.Equal(t, "model", second.Model, source.Model)
			if first.Random == second.Random || first.Random == source.Random {
				t.Errorf("random numbers repeat: %s, %s, %s", source.Random, first.Random, second.Random)
			}
		})
	}
}

// No capture is asked for: CRIU needs CAP_SYS_RESOURCE for a process of another user, which test
// machines often lack.
func TestHooksNeedNoShellNoWritableRootAndNoRoot(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ settings, told string }{
		"file": {
			"checkpointReadinessProbe: {file: {path: /snapshot-control/warm}}, " +
				"lifecycle: {postCheckpoint: {file: {path: /snapshot-control/resume}}}",
			"file",
		},
		"http":   {warmProbe + ", lifecycle: {postCheckpoint: " + hook + "}", "skipped"},
		"signal": {warmProbe + ", lifecycle: {postCheckpoint: {signal: {name: USR1}}}", "signal"},
	} {
		t.Run(name, func(t *testing.T) {
			assert.Must(t, testenv.NeedImage(t.Context(), testenv.ScratchImage))
			w := newWorkload(t, c.settings)
			w.pod.Annotations["rekindle.dev/snapshot"] = "manual"
			w.container.Image = &runtimeapi.ImageSpec{Image: testenv.ScratchImage}
			w.container.Command = []string{"/usr/local/bin/listener"}
			security := w.security()
			security.ReadonlyRootfs = true
			security.NoNewPrivs = true
			security.RunAsUser = &runtimeapi.Int64Value{Value: 65532}
			security.Capabilities = &runtimeapi.Capability{DropCapabilities: []string{"ALL"}}
			w.start().awaitLog("told: " + c.told)
		})
	}
}

func TestIOUringAndMPTCPAreOff(t *testing.T) {
	t.Parallel()
	r := newWorkload(t, warmProbe).env("GODEBUG", "http2client=0").start()
	assert.Equal(t, "GODEBUG", eval[string](r, "os.environ['GODEBUG']"), "multipathtcp=0,http2client=0")
	r.check(`
import ctypes, errno
io_uring_setup = 425
ring = ctypes.CDLL(None, use_errno=True).syscall(io_uring_setup, 1, ctypes.create_string_buffer(120))
ring == -1 and ctypes.get_errno() == errno.ENOSYS`)
}
