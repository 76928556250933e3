package capture

import (
	"time"

	"github.com/prometheus/procfs"

	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/container/files"
	"github.com/rekindle-dev/rekindle/plugin/container/mounts"
)

const (
	// shortestFreeze is what runc and CRIU take for a process with next to no memory.
	shortestFreeze        = 300 * time.Millisecond
	assumedBytesPerSecond = 300 << 20
	// smallestSample is the size from which a dump's time says more about the disk than about runc.
	smallestSample = 256 << 20
)

func (j *Job) checkPresentSize() error { return j.checkSize(j.freezer.AllPIDs(), 0) }

// checkSize estimates the snapshot, and holds that against the liveness probe and the store.
// elsewhere is the size of the deleted files that the processes hold, or of what they have on a GPU.
func (j *Job) checkSize(pids []int, elsewhere int64) error {
	size := anonymousMemory(pids) + elsewhere + j.layer.DiskUsage()
	for _, m := range j.bundle.Mounts {
		if m.Kind == mounts.Scratch {
			size += files.DiskUsage(m.Source)
		}
	}

	j.node.mu.Lock()
	j.claim.bytes = size
	needed := j.roomNeeded()
	freeze := shortestFreeze + time.Duration(float64(size)/j.node.bytesPerSecond*float64(time.Second))
	j.node.mu.Unlock()
	freeze += j.probes.spent
	if j.request.Held != nil {
		freeze += j.request.Held()
	}
	if allowed := j.request.LongestFreeze; allowed > 0 && freeze > allowed {
		if j.keeps() {
			return reason.FreezeTooLong.Because("saving %d MiB would take about %v, and %v of the grace period is left; "+
				"raise terminationGracePeriodSeconds", size>>20, freeze.Round(100*time.Millisecond), allowed.Round(100*time.Millisecond))
		}
		return reason.FreezeTooLong.Because("saving %d MiB would freeze the container for about %v, "+
			"and its startup or liveness probe allows %v; raise that probe's failureThreshold or periodSeconds",
			size>>20, freeze.Round(100*time.Millisecond), allowed.Round(100*time.Millisecond))
	}
	// Mapped pages cost no freeze, because they are folded in after the thaw.
	return j.node.store.CheckRoom(j.quota(), needed+files.DiskUsage(j.pagesDir()))
}

func (j *Job) pagesDir() string { return j.node.store.Checkout(j.manifest.ContainerID).PagesDir() }

// reserveRoom makes other jobs count this one in, and returns the room that it needs.
func (j *Job) reserveRoom() int64 {
	j.node.mu.Lock()
	defer j.node.mu.Unlock()
	j.claim.reserved = true
	return j.roomNeeded()
}

// roomNeeded includes, once the job has left the queue, the jobs that may be dumped beside it.
func (j *Job) roomNeeded() int64 {
	bytes := j.claim.bytes
	for _, other := range j.node.claims {
		if other != j.claim && other.reserved && j.claim.reserved {
			bytes += other.bytes
		}
	}
	return bytes
}

func anonymousMemory(pids []int) (bytes int64) {
	for _, pid := range pids {
		process, err := procfs.NewProc(pid)
		if err != nil {
			continue // it has just ended
		}
		status, _ := process.NewStatus() // likewise
		bytes += int64(status.RssAnon + status.RssShmem + status.VmSwap)
	}
	return bytes
}

func (j *Job) learnSpeed(freeze time.Duration) {
	j.node.mu.Lock()
	defer j.node.mu.Unlock()
	if j.claim.bytes >= smallestSample {
		j.node.bytesPerSecond = (j.node.bytesPerSecond + float64(j.claim.bytes)/freeze.Seconds()) / 2
	}
}
