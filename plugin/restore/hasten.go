package restore

import (
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/plugin/container/kernel"
)

// hastenMigration takes a wait off runc's path. The kernel lets a process move to another cgroup
// only after an RCU grace period, of some 10 ms, unless another has just moved. So while runc starts
// up, this process keeps moving to where it is.
func hastenMigration() (stop func()) {
	const pause, moves = 4 * time.Millisecond, 8
	stopped := make(chan struct{})
	go func() {
		own, err := kernel.Self.MemoryCgroup()
		for i := 0; i < moves && err == nil; i++ {
			err = own.Join()
			select {
			case <-time.After(pause):
			case <-stopped:
				return
			}
		}
	}()
	return func() { close(stopped) }
}

// hastenBreakpoint takes another such wait off CRIU's path. CRIU ends a restore at a hardware
// breakpoint, which is a perf event, and the first of those on a node waits for a grace period.
// So this process holds one that counts nothing, until it ends.
func hastenBreakpoint() {
	idle := unix.PerfEventAttr{Type: unix.PERF_TYPE_SOFTWARE, Config: unix.PERF_COUNT_SW_DUMMY, Bits: unix.PerfBitDisabled}
	idle.Size = uint32(unsafe.Sizeof(idle))
	_, _ = unix.PerfEventOpen(&idle, 0, -1, -1, unix.PERF_FLAG_FD_CLOEXEC) // without it, CRIU waits
}
