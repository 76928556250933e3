package nri

import (
	"cmp"
	"context"
	"time"

	"github.com/rekindle-dev/rekindle/hooks"
	"github.com/rekindle-dev/rekindle/plugin/reason"
)

// shutdownGrace is how long a daemon that is stopping goes on trying to release an application.
const shutdownGrace = 5 * time.Second

// tell runs postCheckpoint. It touches nothing of the gate that changes, so it may run beside it.
func (g *gate) tell(release *hooks.Action, event hooks.Event) error {
	ctx, cancel := context.WithTimeout(context.Background(), g.plan.Settings.CheckpointTimeout())
	defer cancel()
	defer context.AfterFunc(g.alive, func() { time.AfterFunc(shutdownGrace, cancel) })()
	return cmp.Or(release, g.plan.Settings.Lifecycle.PostCheckpoint).Run(ctx, g.target, event)
}

// deliver runs the postCheckpoint that is owed, if one is.
func (g *gate) deliver() {
	if g.progress.Owed != "" {
		g.settleDebt(g.tell(g.progress.Release, g.progress.Owed))
	}
}

func (g *gate) settleDebt(told error) {
	if told != nil && g.alive.Err() != nil {
		return // it is owed by the next daemon, or to nobody
	}
	g.progress.Owed, g.progress.Release = "", nil
	g.save()
	if told != nil {
		g.conclude(reason.PostCheckpointFailed.Because("postCheckpoint did not succeed within checkpointTimeoutSeconds, so the application may still be waiting: %v; check that it handles postCheckpoint. Before that: %s", told, g.progress.Outcome))
	}
}
