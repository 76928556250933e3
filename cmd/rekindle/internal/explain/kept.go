package explain

import (
	"maps"
	"slices"

	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/workload"
	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/podspec"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/match"
)

// checkKeeping foretells whether a pod's state would be kept. That takes every container, selected or not.
func (f *Facts) checkKeeping(e *Explanation, w workload.Workload) {
	single := w.Kind == workload.StatefulSet || w.Kind == workload.Pod || w.Kind == workload.Deployment && w.Replicas <= 1
	if !single {
		e.ruleOut(reason.NoSuccessor.Because("its pods have no single successor, so their state is not kept; " +
			"use a StatefulSet, a Deployment of one replica, or a pod that stands alone"))
	}
	pod := w.NextPod()
	sources := f.sourcesOf(pod)
	for _, container := range podspec.LongRunning(pod) {
		choice := sources.Choose(container.Name, container.NamedPorts())
		if choice.Mistake != nil && f.Lifecycles != nil {
			e.ruleOut(settings.Outcome(choice.Mistake))
		}
		template := match.Container{Facts: container.Facts(choice.Settings), Settings: choice.Settings}
		template.Use = match.Use{Capture: true, Kept: true}
		found := match.Judge(template, snapshot.Evidence{})
		for i, outcome := range found.Each() {
			e.ruleOut(outcome.About(container.Name))
			e.suggestVouch(w, selected{Container: container, choice: choice}, found.List[i].Vouch, true)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(f.nodes)) {
		if node := f.nodes[name]; len(node.Lacks([]string{exchange.FeatureKeepState})) > 0 {
			e.note("the Rekindle of node %s keeps no state, and would start a successor cold; upgrade it", name)
			return
		} else if !node.Sharing && len(f.nodes) > 1 {
			e.note("node %s has no registry, so a successor that is scheduled to or from it waits; set registry in its config", name)
			return
		}
	}
}
