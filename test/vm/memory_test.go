package vm_test

import (
	"testing"

	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/kube"
)

const largeArray = `
import numpy, zlib
array = numpy.arange(8 << 20, dtype='uint64') + int(token, 16) // 2
digest = lambda: zlib.crc32(array)
def mapped():
    return [line.split() for line in open('/proc/self/maps') if '/.rekindle/' in line]
def mapped_mib():
    spans = [fields[0].split('-') for fields in mapped()]
    return sum(int(end, 16) - int(start, 16) for start, end in spans) >> 20
def readable(path):
    try:
        return open(path, 'rb').close() is None
    except PermissionError:
        return False`

func TestMappedMemoryAndTheCaptureOfAClone(t *testing.T) {
	s := newSpace(t)
	tmpl := template()
	kube.SetUp(tmpl, largeArray)
	source := s.Run(tmpl).Captured()
	expectMapped := func(p *kube.Pod, digest int64) {
		t.Helper()
		if mapped := kube.Eval[int](p, "mapped_mib()"); mapped < 63 {
			t.Errorf("%d MiB are mapped, want the array's 64", mapped)
		}
		assert.Equal(t, "digest", kube.Eval[int64](p, "digest()"), digest)
	}
	clone := s.Run(tmpl).Restored()
	expectMapped(clone, kube.Eval[int64](source, "digest()"))
	assert.Equal(t, "the page file can be read",
		kube.Eval[bool](clone, "any(readable(m[5]) or readable('/proc/self/map_files/' + m[0]) for m in mapped())"), false)

	changed := kube.Eval[int64](clone, "array[::1 << 20] = 7; digest()")
	s.Kubectl("annotate", "pod", clone.Name, "rekindle.dev/checkpoint=again")
	clone.Expect(kube.Checkpointed, "True", "Captured", "again")
	tmpl.Annotations = map[string]string{"rekindle.dev/restore-from": "again"}
	third := s.Run(tmpl).Restored()
	expectMapped(third, changed)
	expectOwnCgroup(t, third)
}
