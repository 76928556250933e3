package node_test

import (
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/observe"
)

type memoryCase struct {
	OK     bool   `json:"ok"`
	Detail string `json:"detail"`
	Mapped bool   `json:"mapped"`
}

func (r *replica) expectIntact() {
	r.t.Helper()
	result, err := observe.Ask[memoryCase](r.t.Context(), r.server, http.MethodGet, "/intact", "")
	if err != nil || !result.OK {
		r.t.Errorf("memory of %s: %+v, %v", r.Pod.Name, result, err)
	}
}

// expectExact does to a replica's memory everything that test/workloads/python/memory.py knows.
func (r *replica) expectExact() {
	r.t.Helper()
	r.expectIntact()
	names, err := observe.Ask[[]string](r.t.Context(), r.server, http.MethodGet, "/cases", "")
	if err != nil || len(names) == 0 {
		r.t.Fatalf("cases = %q, %v", names, err)
	}
	for _, name := range names {
		result, err := observe.Ask[memoryCase](r.t.Context(), r.server, http.MethodPost, "/case/"+name, "")
		if wantMapped := !strings.HasPrefix(name, "copied-"); err != nil || !result.OK || result.Mapped != wantMapped {
			r.t.Errorf("%s: %+v, %v; want it ok, and mapped to be %v", name, result, err, wantMapped)
		}
	}
	r.expectIntact()
}

func TestAutoIsExact(t *testing.T) {
	t.Parallel()
	// Its data in memory marked MADV_WIPEONFORK looks like an unknown generator's.
	w := newWorkload(t, "checkpointReadinessProbe: {httpGet: {path: /ready, port: 8080}}", "allow: [SharedRandom]")
	w.container.Command = []string{"python3", "/app/memory.py"}
	w.source().remove()
	first := w.clone()
	second := w.clone()
	first.expectExact()
	second.expectExact() // so the first one's writes reached neither it nor the snapshot

	// A capture of a clone stands alone, and is exact in turn.
	w.pod.Annotations[checkpointKey] = "folded"
	w.pod.Annotations["rekindle.dev/snapshot"] = "auto"
	w.clone().expect(observe.Capture, "Captured")
	delete(w.pod.Annotations, checkpointKey)
	w.pod.Annotations[restoreFromKey] = "folded"
	snapshots := w.snapshots()
	rekindle(t, "rm", snapshots[1].ID)
	third := w.clone()
	third.expect(observe.Start, "Restored", snapshots[0].ID)
	third.expectExact()
}

func TestMemoryModes(t *testing.T) {
	t.Parallel()
	const state = `
import hashlib, mmap, numpy
array = numpy.random.default_rng().integers(0, 255, 32 << 20, dtype='uint8')
own = mmap.mmap(-1, 32 << 20, flags=mmap.MAP_PRIVATE); own.write(array.tobytes())
digest = lambda: hashlib.sha256(array).hexdigest() + hashlib.sha256(own).hexdigest()
def mapped():
    spans = [line.split()[0].split('-') for line in open('/proc/self/maps') if '/.rekindle/' in line]
    return sum(int(end, 16) - int(start, 16) for start, end in spans) >> 20`
	for mode, want := range map[string]struct{ least, most int }{"Copy": {0, 0}, "Auto": {63, 128}, "Map": {63, 128}} {
		t.Run(mode, func(t *testing.T) {
			w := newWorkload(t, warmProbe, "memory: "+mode).setup(state)
			digest := eval[string](w.source(), "digest()")
			clone := w.clone()
			if mapped := eval[int](clone, "mapped()"); mapped < want.least || mapped > want.most {
				t.Errorf("%d MiB are mapped, want %d to %d", mapped, want.least, want.most)
			}
			pages, err := filepath.Glob(filepath.Join(w.snapshots()[0].Path, "*", "pages-1.img"))
			assert.Must(t, err)
			assert.Equal(t, "copies of the process's pages", len(pages), 1)
			// The pages outlive their snapshot, and the container cannot change them.
			rekindle(t, "rm", w.snapshots()[0].ID)
			assert.Equal(t, "digest", eval[string](clone, "digest()"), digest)
			clone.check("os.statvfs('/.rekindle').f_flag & os.ST_RDONLY != 0 and os.stat('/.rekindle').st_mode & 0o77 == 0")
		})
	}
}

func TestForkedWorkersShareMappedPages(t *testing.T) {
	w := newWorkload(t, warmProbe).setup(`
import hashlib
data = bytearray(os.urandom(16 << 20))
ours, theirs = socket.socketpair()
if os.fork() == 0:
    data[5 << 20] ^= 1
    while theirs.recv(1):
        theirs.send(hashlib.sha256(data).hexdigest().encode())
def digests():
    ours.send(b'?')
    return hashlib.sha256(data).hexdigest() + ours.recv(64).decode()`)
	want := eval[string](w.source(), "digests()")
	assert.Equal(t, "digests of parent and child", eval[string](w.clone(), "digests()"), want)
}

func TestDaemonPreloadsPagesThatAreNotCached(t *testing.T) {
	w := newWorkload(t, warmProbe).setup("big = bytearray(os.urandom(96 << 20))")
	w.source().remove()
	snapshot := w.snapshots()[0]
	pages, err := os.Open(filepath.Join(snapshot.Path, "checkpoint/pages-1.img"))
	assert.Must(t, err)
	assert.Must(t, errors.Join(unix.Fadvise(int(pages.Fd()), 0, 0, unix.FADV_DONTNEED), pages.Close()))
	w.clone()
	awaitPreload(t, snapshot.ID)
}

func awaitPreload(t *testing.T, snapshotID string) {
	t.Helper()
	eventually(t, "the preload", func() error {
		if log, _ := testenv.Rekindled.Log(); !strings.Contains(log, `"msg":"preloaded","snapshot":"`+snapshotID) {
			return errors.New("it is not in the daemon's log")
		}
		return nil
	})
}
