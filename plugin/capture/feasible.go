package capture

import (
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/container/files"
	"github.com/rekindle-dev/rekindle/plugin/container/mounts"
)

const (
	// shortestFreeze is what runc and CRIU take for a process with next to no memory.
	shortestFreeze        = 300 * time.Millisecond
	assumedBytesPerSecond = 300 << 20
	// tellingSize is the size from which a dump's time says more about the disk than about runc.
	tellingSize = 256 << 20
)

// checkFeasible refuses what can be refused before the application notices.
func (j *job) checkFeasible() (err error) {
	if j.layer, err = files.OpenLayer(j.Rootfs); err != nil {
		return reason.Unsupported.Because("%v", err)
	}
	pids, err := j.Result.Runc.PIDs()
	if err != nil {
		return err
	}
	return j.checkSize(pids, 0)
}

// checkSize estimates the snapshot, and holds that against the liveness probe and the store.
// nameless is the size of the deleted files that are held.
func (j *job) checkSize(pids []int, nameless int64) error {
	j.size = anonymousMemory(pids) + nameless + j.layer.DiskUsage()
	for _, m := range j.Mounts {
		if m.Kind == mounts.Scratch {
			j.size += files.DiskUsage(m.Source)
		}
	}

	j.mu.Lock()
	freeze := shortestFreeze + time.Duration(float64(j.size)/j.bytesPerSecond*float64(time.Second))
	j.mu.Unlock()
	if j.Silent != nil {
		freeze += j.Silent()
	}
	if j.LongestFreeze > 0 && freeze > j.LongestFreeze {
		return reason.FreezeTooLong.Because("saving %d MiB would freeze the container for about %v, "+
			"and its startup or liveness probe allows %v; raise that probe's failureThreshold or periodSeconds",
			j.size>>20, freeze.Round(100*time.Millisecond), j.LongestFreeze.Round(100*time.Millisecond))
	}
	// Mapped pages cost no freeze, because they are folded in after the thaw.
	return j.store.CheckRoom(j.quota, j.size+files.DiskUsage(j.store.Checkout(j.Plan.ContainerID).PagesDir()))
}

func anonymousMemory(pids []int) (bytes int64) {
	for _, pid := range pids {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)) // it may just have ended
		for line := range strings.Lines(string(status)) {
			if key, value, _ := strings.Cut(line, ":"); key == "RssAnon" || key == "RssShmem" || key == "VmSwap" {
				var kibibytes int64
				_, _ = fmt.Sscan(value, &kibibytes) // the kernel's format
				bytes += kibibytes << 10
			}
		}
	}
	return bytes
}

func (c *Capturer) learnSpeed(size int64, freeze time.Duration) {
	if size >= tellingSize {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.bytesPerSecond = (c.bytesPerSecond + float64(size)/freeze.Seconds()) / 2
	}
}
