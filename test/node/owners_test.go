package node_test

import (
	"net/http"
	"testing"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/observe"
)

func TestHotSpotHeapIsMappedExactly(t *testing.T) {
	t.Parallel()
	assert.Must(t, testenv.NeedImage(t.Context(), testenv.JavaImage))
	for _, collector := range []string{"Serial", "Parallel", "G1"} {
		t.Run(collector, func(t *testing.T) {
			w := newWorkload(t, "checkpointReadinessProbe: {httpGet: {path: /, port: 8080}}")
			w.container.Image = &runtimeapi.ImageSpec{Image: testenv.JavaImage}
			w.container.Command = []string{
				"java", "-XX:+Use" + collector + "GC", "-Xms8m", "-Xmx512m",
				"-XX:MinHeapFreeRatio=5", "-XX:MaxHeapFreeRatio=10", "-XX:TieredStopAtLevel=1",
				"-XX:+UseAdaptiveSizePolicyWithSystemGC", "-XX:GCTimeRatio=0", "/app/Heap.java", "96",
			}
			ask := func(r *replica, path string) string {
				answer, err := observe.Ask[string](t.Context(), r.server, http.MethodGet, path, "")
				assert.Must(t, err)
				return answer
			}
			source := w.source()
			sum := ask(source, "/scan")
			source.remove()
			if mapped := w.snapshots()[0].MappedBytes; mapped < 96<<20 {
				t.Errorf("%d MiB are mapped, want the whole heap", mapped>>20)
			}
			for range 2 { // so the first one's writes did not reach the snapshot
				clone := w.clone()
				assert.Equal(t, "the sum", ask(clone, "/scan"), sum)
				assert.Equal(t, "the heap after it shrank and grew", ask(clone, "/churn"), "dirty=0 intact=true shrank=true")
			}
		})
	}
}

const isMapped = `
import ctypes, gc, hashlib, mmap
def mapped(address):
    spans = (line.split()[0].split('-') for line in open('/proc/self/maps') if '/.rekindle/' in line)
    return any(int(start, 16) <= address < int(end, 16) for start, end in spans)`

func TestCPythonArenasAreMappedExactly(t *testing.T) {
	t.Parallel()
	w := newWorkload(t, warmProbe).setup(isMapped, `
kept = [os.urandom(100) for _ in range(100_000)]
dropped = [os.urandom(200) for _ in range(100_000)]
holes = [os.urandom(300) for _ in range(20_000)]
digest = lambda: hashlib.sha256(b''.join(kept + holes[::2])).hexdigest()
# A copy of genuine pools, at the same alignment, in memory that the program manages.
own = mmap.mmap(-1, 1 << 20, flags=mmap.MAP_PRIVATE)
base = ctypes.addressof(ctypes.c_char.from_buffer(own))
ctypes.memmove(base + -base % 16384, id(dropped[50_000]) // 16384 * 16384, 1 << 19)`)
	want := eval[string](w.source(), "digest()")
	for range 2 {
		clone := w.clone()
		clone.check("all(mapped(id(objects[len(objects) // 2])) for objects in (kept, dropped, holes))")
		clone.check("not mapped(base + (1 << 18))")
		clone.run("own.madvise(mmap.MADV_DONTNEED); assert own[:] == bytes(1 << 20)")

		// Whole arenas go back to the kernel, and single blocks are used again.
		clone.run("was = id(dropped[50_000]); del dropped; holes[1::2] = [None] * 10_000; gc.collect()")
		clone.check("not mapped(was)")
		clone.run("fresh = [bytes(size) for size in (200, 300, 17) for _ in range(60_000)]")
		clone.check("any(mapped(id(zeros)) for zeros in fresh[60_000:60_100]) and not any(any(zeros) for zeros in fresh)")
		assert.Equal(t, "digest", eval[string](clone, "digest()"), want)
		clone.run("child = os.fork()\nif not child: os._exit(digest() != '" + want + "')")
		clone.check("os.waitpid(child, 0)[1] == 0")
	}
}

// What malloc hands out of its main heap after a restore cannot be foreseen, so that heap is copied.
func TestMainHeapWouldNotBeExact(t *testing.T) {
	t.Parallel()
	for mode, exact := range map[string]bool{"Auto": true, "Map": false} {
		w := newWorkload(t, warmProbe, "memory: "+mode).setup(isMapped, `
libc = ctypes.CDLL('libc.so.6')
libc.malloc.restype = libc.valloc.restype = ctypes.c_void_p
libc.mallopt(-8, 1) # every thread uses the main heap
blocks = [libc.malloc(100_000) for _ in range(40)]
for block in blocks: ctypes.memset(block, 1, 100_000)
for block in blocks[:-1]: libc.free(ctypes.c_void_p(block))
def discarded_pages_are_zeros():
    buffers = [libc.valloc(1 << 16) for _ in range(40)]
    return all(libc.madvise(ctypes.c_void_p(b), 1 << 16, mmap.MADV_DONTNEED) == 0 and not any(ctypes.string_at(b, 1 << 16))
               for b in buffers)`)
		w.source()
		assert.Equal(t, "zeros under "+mode, eval[bool](w.clone(), "discarded_pages_are_zeros()"), exact)
	}
}
