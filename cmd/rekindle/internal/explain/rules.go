package explain

import (
	"slices"

	"github.com/rekindle-dev/rekindle/plugin/cluster"
	"github.com/rekindle-dev/rekindle/plugin/contract"
	"github.com/rekindle-dev/rekindle/plugin/reason"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/match"
)

// judge puts a container's template to the rules that the node goes by.
func (e *Explanation) judge(request contract.Pod, c cluster.Container, settings contract.Settings) {
	template := match.Container{Facts: c.Facts(settings), Settings: settings}
	template.Use = match.Use{Capture: true, Automatic: request.Mode == contract.ModeAuto}
	capture := match.Judge(template, match.Evidence{})
	template.Use = match.Use{Automatic: request.Mode == contract.ModeAuto && request.RestoreFrom == nil}
	restore := match.Judge(template, match.Evidence{})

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

// judgeSupport is judge for a container whose settings are not known. It keeps what no setting could lift.
func (e *Explanation) judgeSupport(c cluster.Container) {
	for _, outcome := range match.Judge(match.Container{Facts: c.Facts(contract.Settings{})}, match.Evidence{}).Each() {
		if outcome.Reason == reason.Unsupported {
			e.ruleOut(outcome.About(c.Name))
		}
	}
}
