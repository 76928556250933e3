package match

import (
	"context"
	"time"

	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/container/files"
	"github.com/rekindle-dev/rekindle/plugin/container/mounts"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
)

// Exec is a command that somebody ran in a container.
type Exec struct {
	Program string    `json:"program"`
	At      time.Time `json:"at"`
}

// recheckInput passes over a command that only looked, or that left an empty file as a sign.
func recheckInput(c Container, e *snapshot.Evidence) {
	if !c.Automatic || c.Standing.Executed.Program == "" {
		return
	}
	layer, _ := files.OpenLayer(c.Rootfs) // a tree that cannot be read counts as written
	trees := []files.Tree{layer.Tree()}
	for _, m := range c.Mounts {
		if m.Kind == mounts.Scratch && !c.Ignores(m.Destination) {
			trees = append(trees, c.treeOf(m))
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), longestReading)
	defer cancel()
	for _, tree := range trees {
		if files.WrittenSince(ctx, tree, maxEntries, c.Standing.Executed.At) {
			e.Executed = c.Standing.Executed.Program
			return
		}
	}
}

// judgeInput covers the ways other than the network in which a container can be told something while it starts.
func judgeInput(c Container, e snapshot.Evidence) []Obstacle {
	if !c.Capture || !c.Automatic || c.Settings.Allows(settings.Connections) {
		return nil
	}
	var found []Obstacle
	for _, tree := range e.External {
		if tree.Start.HasSocket || tree.Freeze.HasSocket {
			found = append(found, obstacle(reason.OpenedConnections,
				"it may have used the Unix socket in %s while it started, and each clone would have what it got there; "+
					"renew that in a postRestore action", c.describe(tree.Destination)))
		}
	}
	if c.Stdin {
		found = append(found, obstacle(reason.InService,
			"a client may have attached to its standard input, and each clone would have what that typed; remove stdin: true"))
	}
	if e.Executed != "" {
		found = append(found, obstacle(reason.InService, "%.100q was run in it while it started, as by kubectl exec or cp, "+
			"and each clone would have the files written since; the next container that starts cold is captured", e.Executed))
	}
	for i := range found {
		found[i] = found[i].unless(settings.Vouch{Allow: settings.Connections})
	}
	return found
}
