package sleep_test

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/kube"
)

// ballast lies below all else, so the rest is still missing while it comes back.
const ballast = `
import ctypes, zlib
libc = ctypes.CDLL(None); libc.mmap.restype = ctypes.c_void_p
size = 200 << 20
start = libc.mmap(ctypes.c_void_p(1 << 32), size, 3, 0x32, -1, 0)
ctypes.memset(start, 7, size)
checksum = lambda: zlib.crc32((ctypes.c_char * size).from_address(start))`

func TestRandomCallsDuringAWakeAreExact(t *testing.T) {
	t.Parallel()
	tr := newTrial(t, ballast, "import shuffle")
	tr.template.Annotations[afterKey] = "1s"
	p := tr.run()
	tr.template.Annotations = nil
	neverAsleep := tr.run()
	for seed := range 3 {
		play := fmt.Sprintf("shuffle.play(%d, 100)", seed)
		want := kube.Eval[[]string](neverAsleep, play)
		cycle(t, p, func() {
			if got := kube.Eval[[]string](p, play); !slices.Equal(got, want) {
				t.Fatalf("with seed %d it sees\n%q\nand without a sleep\n%q", seed, got, want)
			}
		})
	}
}

func TestAWakeNeedsNoMoreMemoryAndASleepWritesOnlyWhatHasChanged(t *testing.T) {
	t.Parallel()
	tr := newTrial(t, ballast, `
def forked_sum():
    child = os.fork() or os._exit(checksum() % 256)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])`)
	tr.template.Annotations[afterKey] = "1s"
	tr.main.Resources.Limits = corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("240Mi")}
	p := tr.run()
	want := kube.Eval[int](p, "checksum() % 256")
	check := func() { assert.Equal(t, "what a child sees", kube.Eval[int](p, "forked_sum()"), want) }
	if first := cycle(t, p, check); first.FreedBytes < 200<<20 {
		t.Errorf("the first sleep: %+v", first)
	}
	if second := cycle(t, p, check); second.FreedBytes < 200<<20 || second.WrittenBytes > 10<<20 {
		t.Errorf("the second sleep: %+v", second)
	}
	// These share the ballast, and would not fit if each got its own back.
	kube.Eval[[]int](p, "[os.fork() or signal.pause() for _ in range(2)]")
	cycle(t, p, check)
	neverRestarted(t, p)
}

func TestACloneSleepsAndCanBeCaptured(t *testing.T) {
	t.Parallel()
	tr := newTrial(t, ballast)
	tr.template.Annotations["rekindle.dev/snapshot"] = "auto"
	source := tr.run().Captured()
	token := source.Asleep().Token()
	clone := tr.run().Restored()
	const change = "ctypes.memset(start, 8, 1 << 20); libc.madvise(ctypes.c_void_p(start + (2 << 20)), 1 << 20, 4); checksum()"
	want := kube.Eval[int](source, change)
	slept := cycle(t, clone, func() { assert.Equal(t, "the checksum", kube.Eval[int](clone, change), want) })
	if slept.WrittenBytes > 10<<20 {
		t.Errorf("what the snapshot has was written again: %+v", slept)
	}
	slept = cycle(t, clone, func() { tr.rekindle("checkpoint", clone.Name, "--name", "slept") })
	assert.Equal(t, "the cause", slept.Cause, "a capture")
	tr.template.Annotations = map[string]string{"rekindle.dev/restore-from": "slept"}
	for _, p := range []*kube.Pod{tr.run().Restored(), clone.Asleep()} {
		assert.Equal(t, "token", p.Token(), token)
		assert.Equal(t, "the checksum", kube.Eval[int](p, "checksum()"), want)
	}
}

func TestASleepingPodKeepsItsState(t *testing.T) {
	t.Parallel()
	tr := newTrial(t, ballast)
	tr.template.Annotations["rekindle.dev/keep-state"] = "true"
	tr.template.Name = "web"
	p := tr.run()
	for night := range 2 {
		want := kube.Eval[int](p, fmt.Sprintf("ctypes.memset(start + (%d << 20), 9, 1 << 20); checksum()", night))
		p.Expect(kube.KeepsState, "True", "WillKeep").Asleep().Kubectl("delete", "pod", p.Name)
		p = tr.run().Expect(kube.Restored, "True", "Restored", "goes on from the state")
		assert.Equal(t, "the checksum", kube.Eval[int](p.Asleep(), "checksum()"), want)
	}
}

func TestALimitIsNotLoweredBelowWhatItNeedsAwake(t *testing.T) {
	t.Parallel()
	tr := newTrial(t, ballast)
	tr.main.Resources.Limits = corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("400Mi")}
	tr.main.Resources.Requests = corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("50Mi")}
	p := tr.run()
	want := kube.Eval[int](p, "checksum()")
	const lower = `{"spec": {"containers": [{"name": "main", "resources": {"limits": {"memory": "100Mi"}}}]}}`
	p.Asleep().Kubectl("patch", "pod", p.Name, "--subresource=resize", "--patch", lower)
	p.Expect(corev1.PodResizeInProgress, "True", "Error")
	assert.Equal(t, "the checksum", kube.Eval[int](p, "checksum()"), want)
	neverRestarted(t, p)
}
