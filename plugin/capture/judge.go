package capture

import (
	"errors"

	"github.com/rekindle-dev/rekindle/criu"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/match"
)

// examine gathers the evidence of the moment, and judges it.
func (j *Job) examine(frozen bool) error {
	j.standing = j.request.Standing(frozen)
	if frozen && j.mayAwaitProbes() && j.probes.freezes < maxProbedFreezes {
		j.probes.freezes++
		return errProbed
	}
	j.standing.Frozen = frozen
	j.standing.Executed = j.dir.Executed()
	j.noteSignal()
	j.evidence = match.Recheck(j.describe(), j.request.Result.Evidence)
	return j.judge()
}

// noteSignal covers a stop that the API server has not told of yet, or never does.
func (j *Job) noteSignal() {
	j.standing.Signalled = j.dir.Signalled()
}

// judge returns the obstacles as an error. The rules for an automatic snapshot are stricter, so a
// capture that is named too drops that purpose, and is judged again.
func (j *Job) judge() error {
	refusal := match.Judge(j.describe(), j.evidence).Err()
	if refusal != nil && j.manifest.Kind() == snapshot.Automatic|snapshot.Named {
		j.manifest.Automatic = false
		return match.Judge(j.describe(), j.evidence).Err()
	}
	return refusal
}

func (j *Job) describe() match.Container {
	use := match.Use{Capture: true, Automatic: j.manifest.Automatic, Kept: j.keeps()}
	c := j.request.Plan.Describe(j.request.Result, j.bundle, use)
	c.Standing = &j.standing
	return c
}

// asUnsupported gives its reason to what CRIU cannot save.
func asUnsupported(err error) error {
	if _, ok := errors.AsType[criu.Refusal](err); ok {
		return reason.Unsupported.Because("%v", err)
	}
	return err
}
