package node_test

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/internal/disk"
	"github.com/rekindle-dev/rekindle/test/testenv/assert"
)

// hugeArrays has a forked child, so that the edits of a restore that copies go into an incremental dump.
const hugeArrays = `
import hashlib, numpy
arrays = [numpy.random.default_rng().integers(0, 255, size << 20, dtype='uint8') for size in (40, 1, 41)]
digest = lambda: ''.join(hashlib.sha256(array).hexdigest() for array in arrays)
ours, theirs = socket.socketpair()
if os.fork() == 0:
    arrays[0][:300 << 12] ^= 1
    while theirs.recv(1):
        theirs.send(digest().encode())
def digests():
    ours.send(b'?')
    return digest() + ours.recv(192).decode()
def huge():
    return next(int(line.split()[1]) >> 10 for line in open('/proc/self/smaps_rollup') if line.startswith('FilePmdMapped'))`

// mapsHugePages tries the file system that has dir.
func mapsHugePages(t *testing.T, dir string) bool {
	t.Helper()
	modes, _ := os.ReadFile("/sys/kernel/mm/transparent_hugepage/enabled") // missing if the kernel has none
	fd, err := unix.Open(dir, unix.O_TMPFILE|unix.O_RDWR, 0o600)
	assert.Must(t, err)
	defer unix.Close(fd)
	_, err = unix.Write(fd, make([]byte, 2*disk.HugePage))
	assert.Must(t, err)
	mapped, err := unix.Mmap(fd, 0, 2*disk.HugePage, unix.PROT_READ, unix.MAP_PRIVATE)
	assert.Must(t, err)
	assert.Must(t, unix.Madvise(mapped, unix.MADV_POPULATE_READ))
	smaps, err := os.ReadFile("/proc/self/smaps")
	assert.Must(t, errors.Join(err, unix.Munmap(mapped)))
	isHuge := regexp.MustCompile(`\(deleted\)\n(.+: .*\n)*?FilePmdMapped: +[1-9]`)
	return isHuge.Match(smaps) && !strings.Contains(string(modes), "[never]")
}

func TestAlignedPagesComeBackMappedHugeOrCopied(t *testing.T) {
	w := newWorkload(t, warmProbe).setup(hugeArrays)
	w.pod.Annotations[checkpointKey] = "huge"
	want := eval[string](w.source(), "digests()")
	delete(w.pod.Annotations, checkpointKey)
	w.pod.Annotations[restoreFromKey] = "huge"
	path := w.snapshots()[0].Path
	expectHuge := func(cache string, settle func()) {
		clone := w.clone()
		defer clone.remove()
		settle()
		assert.Equal(t, "digests with the pages "+cache, eval[string](clone, "digests()"), want)
		if huge := eval[int](clone, "huge()"); huge < 64 && mapsHugePages(t, path) {
			t.Errorf("with the pages %s, %d MiB of 82 are mapped huge", cache, huge)
		}
	}
	expectHuge("cached by the capture", func() {})
	pages, err := os.Open(filepath.Join(path, "checkpoint/pages-1.img"))
	assert.Must(t, err)
	assert.Must(t, errors.Join(unix.Fadvise(int(pages.Fd()), 0, 0, unix.FADV_DONTNEED), pages.Close()))
	// What the clone reads ahead of the daemon may get small pages.
	expectHuge("on the disk", func() { awaitPreload(t, w.snapshots()[0].ID) })

	copied := w.set(warmProbe, "memory: Copy").clone()
	copied.check("'/.rekindle/' not in open('/proc/self/maps').read()")
	assert.Equal(t, "digests of a copy", eval[string](copied, "digests()"), want)
}
