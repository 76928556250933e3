// Package explain says whether a workload can be captured and restored, and what stands in the way.
// It puts each container to the rules in package match, and adds what only the cluster's objects show.
package explain

import (
	"context"
	"fmt"
	"slices"

	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/workload"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
)

// Explanation is about one workload. Its fields are part of the commands' JSON.
type Explanation struct {
	workload.Ref
	OptedIn    bool `json:"optedIn"`
	CanCapture bool `json:"canCapture"`
	CanRestore bool `json:"canRestore"`
	// Obstacles stand in the way of one or both.
	Obstacles []reason.Outcome `json:"obstacles"`
	// Notes are things that may, and that only a running pod would show, and things that waste the gain.
	Notes   []string `json:"notes"`
	LastPod *LastPod `json:"lastPod,omitempty"`
	NextPod *NextPod `json:"nextPod,omitempty"`
	// Sleep has the pods that have asked to sleep.
	Sleep []Sleep `json:"sleep,omitempty"`
	// OnlySleeps is set if the workload asks for nothing else. Then nothing else was judged.
	OnlySleeps bool `json:"onlySleeps,omitempty"`

	Changes []Change `json:"changes"`
	// Patch has the changes that are needed. FullPatch has them all, and is empty if there are no others.
	Patch     string `json:"patch,omitempty"`
	FullPatch string `json:"fullPatch,omitempty"`
	// PatchSuffices is set if no known obstacle is left after Patch.
	PatchSuffices bool `json:"patchSuffices"`
}

// Explain goes by the workload's template, by what its last pod has shown, and by the cluster's snapshots.
func (f *Facts) Explain(ctx context.Context, w workload.WithPods) Explanation {
	e, containers := f.check(w.Workload)
	e.addSleep(w.Pods)
	lifted := true
	if len(w.Pods) > 0 && e.OptedIn && !e.OnlySleeps {
		lifted = e.addLastPod(w.Workload, w.Pods[0], containers)
	}
	proven := e.LastPod != nil && (e.LastPod.Restored || e.LastPod.Capture.Reason == reason.Captured)
	for _, c := range containers {
		e.suggestSharing(w.Workload, c)
		if !proven && c.choice.Request.Mode == settings.ModeAuto {
			e.suggestUnproven(w.Workload, c)
		}
	}
	f.lookAhead(ctx, &e, w, containers)

	needed := slices.DeleteFunc(slices.Clone(e.Changes), func(c Change) bool { return !c.Needed })
	patch := patchOf(w.Workload, needed)
	e.Patch = patch.text(w.Kind)
	if len(needed) < len(e.Changes) {
		e.FullPatch = patchOf(w.Workload, e.Changes).text(w.Kind)
	}
	patched, err := patch.applied(w.Workload)
	e.PatchSuffices = lifted && err == nil && len(f.Obstacles(patched)) == 0
	return e
}

// Obstacles returns those that a workload's template shows.
func (f *Facts) Obstacles(w workload.Workload) []reason.Outcome {
	e, _ := f.check(w)
	return e.Obstacles
}

// learn adds what a pod has run into, unless the template has shown it already.
func (e *Explanation) learn(obstacle reason.Outcome, can *bool) {
	*can = false
	if !slices.ContainsFunc(e.Obstacles, func(o reason.Outcome) bool { return o.Reason == obstacle.Reason }) {
		e.Obstacles = append(e.Obstacles, obstacle)
	}
}

// ruleOut adds an obstacle to both capture and restore.
func (e *Explanation) ruleOut(obstacle reason.Outcome) {
	e.CanCapture = false
	e.CanRestore = false
	if !slices.Contains(e.Obstacles, obstacle) {
		e.Obstacles = append(e.Obstacles, obstacle)
	}
}

func (e *Explanation) note(format string, args ...any) {
	e.Notes = append(e.Notes, fmt.Sprintf(format, args...))
}
