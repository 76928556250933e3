package capture

import (
	"github.com/rekindle-dev/rekindle/plugin/snapshot/match"
)

// open reads the container's spec. If that rules the capture out, it says so with all other
// obstacles, and whether or not a replica has a snapshot.
func (j *job) open() (err error) {
	j.Bundle, err = j.dir.OpenBundle(j.Plan, j.Result.Runc, j.store)
	if err != nil || j.Result.Obstacle == nil {
		return err
	}
	return j.examine(false)
}

// examine gathers the evidence of the moment, and judges it.
func (j *job) examine(frozen bool) error {
	j.standing = j.Standing(frozen)
	j.standing.Frozen = frozen
	j.standing.Executed = j.dir.Executed()
	j.noteSignal()
	j.evidence = match.Recheck(j.describe(), j.Result.Evidence)
	return j.judge()
}

// noteSignal covers a stop that the API server has not told of yet, or never does.
func (j *job) noteSignal() {
	j.standing.Terminating = j.standing.Terminating || j.dir.Signalled()
}

// judge returns the obstacles as an error. A capture that has a name goes on under that alone, if it can.
func (j *job) judge() error {
	obstacle := match.Judge(j.describe(), j.evidence).Outcome()
	if obstacle != nil && j.Automatic && j.Name != "" {
		j.Automatic, j.manifest.Automatic = false, false
		return j.judge()
	}
	if obstacle != nil {
		return *obstacle
	}
	return nil
}

func (j *job) describe() match.Container {
	c := j.Plan.Describe(j.Result, j.Bundle, match.Use{Capture: true, Automatic: j.Automatic})
	c.Standing = &j.standing
	return c
}
