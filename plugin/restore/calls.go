package restore

import (
	"path"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/rekindle-dev/rekindle/criu/blocked"
	"github.com/rekindle-dev/rekindle/internal/disk"
	"github.com/rekindle-dev/rekindle/plugin/container/kernel"
	"github.com/rekindle-dev/rekindle/plugin/container/record"
	"github.com/rekindle-dev/rekindle/plugin/container/runc"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// Start handles the shim's start. Unless it reports the container as restored, the caller passes
// the call on to the real runtime.
func Start(state record.Root, snapshots store.Store, call runc.Call) (restored bool, err error) {
	result, err := state.Container(call.ID).Result()
	if err != nil {
		return false, nil
	}
	if !result.Restored {
		noteBaseline(state.Container(call.ID), result, snapshots)
		return false, nil
	}
	cgroup := kernel.Cgroup(result.Cgroup)
	v1 := cgroup.IsV1()
	return true, result.Waiters.Frozen(cgroup.AllPIDs(), blocked.Freeze, v1).Resume(v1, cgroup.Thaw)
}

// BeforeExec keeps what a user does inside one pod out of the automatic snapshot of all. NRI does not tell of an exec.
func BeforeExec(state record.Root, call runc.Call) {
	dir := state.Container(call.ID)
	plan, err := dir.Plan()
	if err != nil {
		return
	}
	program := "a command"
	process, err := disk.Read[specs.Process](call.Process)
	if err == nil && len(process.Args) > 0 {
		if slices.Contains(plan.Facts.OwnCommands, snapshot.CommandOf(process.Args)) {
			return
		}
		program = path.Base(process.Args[0])
	}
	_ = dir.MarkExecuted(program) // where that cannot be written, neither can the record of a freeze
}

// BeforeDelete makes the shim's delete safe for a container whose restore was cut off, or whose state has been kept.
func BeforeDelete(state record.Root, snapshots store.Store, call runc.Call) {
	if plan, err := state.Container(call.ID).Plan(); err == nil {
		if plan.Keeps() {
			_, _ = endIfKept(snapshots, plan, state.Container(call.ID).MarkSignalled) // runc ends it either way
		}
		_, _, _ = CleanUpAbandoned(state, plan)
	}
}
