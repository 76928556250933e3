package nri

import (
	"cmp"
	"context"
	"reflect"
	"time"

	"github.com/rekindle-dev/rekindle/hooks"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/container/record"
)

// shutdownGrace is how long a daemon that is stopping goes on trying to release an application.
const shutdownGrace = 5 * time.Second

func releaseOf(s settings.Container) *record.Release {
	return &record.Release{Action: s.Lifecycle.PostCheckpoint, Timeout: s.CheckpointTimeout()}
}

// tell runs postCheckpoint, which is the container's own if release is nil. It touches nothing of the
// gate that changes, so it may run beside it.
func (g *gate) tell(release *record.Release, event hooks.Event) error {
	if g.plan.Facts.Bake {
		return nil // it would begin real work, and be deleted in the middle of it
	}
	own := releaseOf(g.plan.Settings)
	release = cmp.Or(release, own)
	run := func(action *hooks.Action) error {
		ctx, cancel := context.WithTimeout(context.Background(), release.Timeout)
		defer cancel()
		defer context.AfterFunc(g.alive, func() { time.AfterFunc(shutdownGrace, cancel) })()
		return action.Run(ctx, g.target, event)
	}
	err := run(release.Action)
	if err != nil && g.alive.Err() == nil && !reflect.DeepEqual(release.Action, own.Action) {
		// A mistake in a request must not leave the application paused.
		logFailure("release an application by its own postCheckpoint", run(own.Action))
	}
	return err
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
