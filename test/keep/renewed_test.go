package keep_test

import (
	"testing"

	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/gpus"
	"github.com/rekindle-dev/rekindle/test/testenv/kube"
)

// From the second keep on, the heap around the token is inherited from the snapshot before.
func TestTokenInALargeHeapIsEachSuccessorsOwn(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	tmpl := keeping(`
def read():
    with open('/var/run/secrets/kubernetes.io/serviceaccount/token', 'rb') as f:
        return f.read()
heap, size = bytearray(b'x' * (64 << 20)), len(read())
heap[32 << 20:(32 << 20) + size] = read()`)
	pod := armed(tr.bare(tmpl))
	for range 3 {
		tr.stop(pod)
		pod = resumed(tr.bare(tmpl))
		assert.Equal(t, "the token in memory is the pod's", kube.Eval[bool](pod, "heap[32 << 20:][:size] == read()"), true)
	}
}

func TestGPUStateIsKept(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	tmpl := keeping("import gpu_array; array, twin = gpu_array.Array(), gpu_array.Array()")
	tmpl.Annotations[kube.ContainersKey] = "[{name: main, gpu: Checkpoint}]"
	gpus.Declare(t, gpus.Driver).ServePlugin(t, tr.Space, tmpl)
	pod := armed(tr.bare(tmpl))
	for range 2 {
		before := kube.Eval[string](pod, "array.step()")
		tr.stop(pod)
		pod = resumed(tr.bare(tmpl))
		assert.Equal(t, "the twin's result", kube.Eval[string](pod, "twin.step()"), before)
	}
}
