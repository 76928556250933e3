package sleep

import (
	"time"

	"github.com/rekindle-dev/rekindle/plugin/container/kernel"
)

// WatchdogName is what the runtime's program is called when it stands by for a sleeper's death.
const WatchdogName = "rekindle-watchdog"

// Watchdog kills the processes of cgroups. It does not return before they are gone, since they would then read zeros.
func Watchdog(cgroups []string) {
	for left := true; left; time.Sleep(time.Millisecond) {
		left = false
		for _, cgroup := range cgroups {
			_ = kernel.Cgroup(cgroup).End() // it is not frozen
			left = left || len(kernel.Cgroup(cgroup).AllPIDs()) > 0
		}
	}
}
