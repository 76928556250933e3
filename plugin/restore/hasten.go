package restore

import (
	"time"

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
