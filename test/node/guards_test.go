package node_test

import (
	"strings"
	"testing"

	"github.com/rekindle-dev/rekindle/test/testenv/assert"
)

// guardRegions has more of them than areas, as a process with many threads has from glibc 2.42 on.
const guardRegions = `import mmap
MADV_GUARD_INSTALL = 102
guarded = mmap.mmap(-1, 2000 * mmap.PAGESIZE, flags=mmap.MAP_PRIVATE)
try:
    for page in range(0, 2000, 2):
        guarded.madvise(MADV_GUARD_INSTALL, page * mmap.PAGESIZE, mmap.PAGESIZE)
except OSError:
    guarded = None
def faults(page):
    try:
        return os.write(os.pipe()[1], memoryview(guarded)[page * mmap.PAGESIZE:][:1]) < 0
    except OSError:
        return True`

func TestCloneWithGuardRegionsHasItsOwnEnvironment(t *testing.T) {
	t.Parallel()
	w := newWorkload(t, warmProbe, "perPodEnv: [POD]").setup(guardRegions, environments).env("POD", "is-$(name)")
	source := w.named("the-source").source()
	if eval[bool](source, "guarded is None") {
		t.Skip("this kernel has no guard regions")
	}
	cold := eval[string](source, "seen()")
	const name = "a-name-that-is-longer"
	clone := w.named(name).clone()
	assert.Equal(t, "environments", eval[string](clone, "seen()"), strings.ReplaceAll(cold, "the-source", name))
	clone.check("faults(0) and not faults(1)")
}
