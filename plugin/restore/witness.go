package restore

import (
	"path"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/rekindle-dev/rekindle/internal/disk"
	"github.com/rekindle-dev/rekindle/plugin/config"
	"github.com/rekindle-dev/rekindle/plugin/container/record"
	"github.com/rekindle-dev/rekindle/plugin/container/runc"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
)

// NRI tells the daemon of neither a signal nor an exec. The runtime sees both, and leaves a record.

// BeforeKill keeps a container that is being stopped from being captured.
func BeforeKill(cfg config.Config, call runc.Call) {
	record.Root(cfg.StateDir).Container(call.ID).MarkSignalled()
}

// BeforeExec keeps what a user does inside one pod out of the automatic snapshot of all.
func BeforeExec(cfg config.Config, call runc.Call) {
	dir := record.Root(cfg.StateDir).Container(call.ID)
	p, err := dir.Plan()
	if err != nil {
		return
	}
	program := "a command"
	if process, err := disk.Read[specs.Process](call.Process); err == nil && len(process.Args) > 0 {
		if slices.Contains(p.Facts.OwnCommands, snapshot.CommandOf(process.Args)) {
			return
		}
		program = path.Base(process.Args[0])
	}
	_ = dir.MarkExecuted(program) // where that cannot be written, neither can the record of a freeze
}
