package cluster_test

import (
	"crypto/rand"
	"errors"
	"os"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/gpus"
	"github.com/rekindle-dev/rekindle/test/testenv/kube"
)

func TestReplicasGetTheirOwnGPUs(t *testing.T) {
	t.Parallel()
	const opensLater = `
import ctypes, gpu_array
library, array = ctypes.CDLL('libcuda.so.1'), None
def on_hook(event):
    global array
    if event != 'checkpointing' and not array:
        array = gpu_array.Array()
    return 200`
	const opensAtOnce = "import gpu_array; array = gpu_array.Array(); array.step()"
	for _, c := range []struct {
		name, mode, setup string
		serve             func(gpus.Vendor, *testing.T, *kube.Space, *corev1.PodTemplateSpec)
	}{
		{"a device plugin", "Closed", opensLater, gpus.Vendor.ServePlugin},
		{"DRA", "Checkpoint", opensAtOnce, gpus.Vendor.ServeDRA},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			s := kube.NewSpace(t)
			vendor := gpus.Declare(t, gpus.Driver)
			template := kube.Template(kube.WarmProbe, kube.HTTPLifecycle, "gpu: "+c.mode)
			kube.SetUp(template, c.setup)
			c.serve(vendor, t, s, template)
			source := s.Run(template).Captured().Ready()
			contains(t, "the explanation", begin(t, s, "explain", "pod/"+source.Name).succeeds(), "gpu: Checkpoint")

			// Another node has the same driver in other files.
			library := reinstall(t, vendor.Library, nil)
			clone := s.Run(template).Restored().Ready()
			assert.Equal(t, "the token", clone.Token(), source.Token())
			assert.Equal(t, "the result", kube.Eval[string](clone, "array.step()"), kube.Eval[string](source, "array.step()"))
			const own = `
name = 'nvidia%d' % (int(array.gpu()[:2]) - 1)
assert [n for n in os.listdir('/dev') if n[:-1] == 'nvidia'] == [name] and open('/proc/loadavg').read().split()[-1] == name
name`
			if first, second := kube.Eval[string](source, own), kube.Eval[string](clone, own); first == second {
				t.Errorf("both pods have %s", first)
			}

			s.Kubectl("delete", "pod", clone.Name)
			reinstall(t, vendor.Library, append(library, "another build"...))
			s.Run(template).Expect(kube.Restored, "False", "SnapshotMismatch", "content of /opt/driver/libcuda.so")
		})
	}
}

// reinstall gives a file a new inode and time, and the content unless that is nil. It returns the content.
func reinstall(t *testing.T, path string, content []byte) []byte {
	if content == nil {
		var err error
		content, err = os.ReadFile(path)
		assert.Must(t, err)
	}
	// The old inode stays linked, as it does on the source's node.
	assert.Must(t, errors.Join(os.Rename(path, path+"-"+rand.Text()), os.WriteFile(path, content, 0o755)))
	return content
}
