package capture

import (
	"context"
	"os"
	"slices"
	"time"

	"github.com/rekindle-dev/rekindle/criu/blocked"
	"github.com/rekindle-dev/rekindle/criu/memory/guard"
	"github.com/rekindle-dev/rekindle/internal/disk"
	"github.com/rekindle-dev/rekindle/plugin/container/kernel"
	"github.com/rekindle-dev/rekindle/plugin/container/record"
)

// waitersRecord tells whoever thaws a container which calls its threads are to go on with.
type waitersRecord struct {
	Version record.Version  `json:"version"`
	Waiters blocked.Waiters `json:"waiters"`
	// Frozen is set once the waiters are those that the freeze found, and not those of just before.
	Frozen bool `json:"frozen,omitempty"`
}

// pause freezes the container, and records the calls that its threads wait in.
func (j *Job) pause(lock *os.File) error {
	ctx, cancel := j.withTimeout(context.Background())
	defer cancel()
	resumeGuard, err := guard.Pause(ctx, j.dir.GuardGate())
	if err != nil {
		return err
	}
	defer resumeGuard()
	before := blocked.Look(j.freezer.AllPIDs(), blocked.Dump)
	before.Backdate()
	if err := disk.Write(j.dir.WaitersRecord(), waitersRecord{Waiters: before}); err != nil {
		return err
	}
	if err := j.freezeRecord().freeze(lock); err != nil {
		return err
	}
	j.pids = j.freezer.AllPIDs()
	j.waiters = before.Frozen(j.pids, blocked.Dump, j.freezer.IsV1())
	return disk.Write(j.dir.WaitersRecord(), waitersRecord{Waiters: j.waiters, Frozen: true})
}

// freeze leaves only a freezer that is stuck to runc. On cgroup v1 that thaws the container between its
// tries, the first time after a millisecond, and the program would see the calls that the freeze has ended.
func (r freezeRecord) freeze(lock *os.File) error {
	const patience = 2 * time.Second
	for began := time.Now(); time.Since(began) < patience; time.Sleep(time.Millisecond) {
		if err := r.Cgroup.Freeze(); err != nil || r.Cgroup.Frozen() {
			return err
		}
	}
	if err := r.Cgroup.Thaw(); err != nil {
		return err
	}
	return r.Pause(lock)
}

// resumeWaiters calls thaw, in such a way that the threads wait on. Without a record of them it still thaws.
func resumeWaiters(dir record.Dir, cgroup kernel.Cgroup, thaw func() error) error {
	recorded, err := disk.Read[waitersRecord](dir.WaitersRecord())
	// The threads of a container that runs have moved on.
	if err != nil || cgroup == "" || !cgroup.Frozen() {
		return thaw()
	}
	pids := cgroup.AllPIDs()
	if !recorded.Frozen {
		recorded.Waiters = recorded.Waiters.Frozen(pids, blocked.Dump, cgroup.IsV1())
	}
	gone := func(w blocked.Waiter) bool { return !slices.Contains(pids, w.PID) }
	return slices.DeleteFunc(recorded.Waiters, gone).Resume(cgroup.IsV1(), thaw)
}
