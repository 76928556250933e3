package nri

import "github.com/rekindle-dev/rekindle/plugin/api/reason"

// showPush follows the container's last snapshot into the registry.
func (g *gate) showPush() {
	summary := g.progress.Snapshot
	if g.d.sharer == nil || summary == nil || summary.Registry == reason.Pushed {
		return
	}
	if s, ok := g.d.store.Lookup(g.pod.Namespace, summary.ID); ok && s.Sharing(g.d.config.Registry).Outcome().Reason != summary.Registry {
		g.report.Push, g.progress.Snapshot = s.Sharing(g.d.config.Registry).Outcome(), s.Summary(g.d.config.Registry)
		g.save()
		g.publish()
	}
}
