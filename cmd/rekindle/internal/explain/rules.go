package explain

import (
	"slices"

	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/podspec"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/match"
)

// judge puts a container's template to the rules that the node goes by.
func (e *Explanation) judge(request settings.Pod, c podspec.Container, chosen settings.Container) {
	template := match.Container{Facts: c.Facts(chosen), Settings: chosen}
	template.Use = match.Use{Capture: true, Automatic: request.Mode == settings.ModeAuto}
	capture := match.Judge(template, snapshot.Evidence{})
	template.Use = match.Use{Automatic: request.Mode == settings.ModeAuto && request.RestoreFrom == nil}
	restore := match.Judge(template, snapshot.Evidence{})

	if len(capture.List) > 0 {
		e.CanCapture = false
	}
	// Without a name to restore from, what is never captured is never restored.
	if len(restore.List) > 0 || len(capture.List) > 0 && request.RestoreFrom == nil {
		e.CanRestore = false
	}
	for _, obstacle := range restore.List {
		if !slices.Contains(capture.List, obstacle) {
			capture.List = append(capture.List, obstacle)
		}
	}
	for _, outcome := range capture.Each() {
		e.Obstacles = append(e.Obstacles, outcome.About(c.Name))
	}
}

// judgeSupport is judge for a container whose settings are not known.
func (e *Explanation) judgeSupport(c podspec.Container) {
	for _, outcome := range match.Unsupported(c.Facts(settings.Container{})).Each() {
		e.ruleOut(outcome.About(c.Name))
	}
}
