package capture

import (
	"context"

	"github.com/rekindle-dev/rekindle/criu/edit"
	"github.com/rekindle-dev/rekindle/criu/image"
	"github.com/rekindle-dev/rekindle/plugin/container/mounts"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/fingerprint"
)

// noteWhileFrozen keeps what only the frozen container can tell.
func (j *job) noteWhileFrozen() (err error) {
	j.frozen, err = edit.ReadFrozen(j.draft.Images(), image.InRoot(j.containerRoot()), j.comesBackUnchanged)
	return err
}

// comesBackUnchanged reports whether a clone finds the source's file at that path, and not a version of its own.
func (j *job) comesBackUnchanged(path string) bool {
	m, _, inMount := j.Mounts.Locate(path)
	return !inMount || m.Outlives() || m.Kind == mounts.Image || m.Kind == mounts.Scratch && !m.Control
}

// noteFromImages records beside the images what takes a search of them. The source runs again by now.
func (j *job) noteFromImages() (err error) {
	variables := fingerprint.PerPodVariables(j.Spec.Process.Env, j.Plan.Settings.PerPodEnv)
	source := edit.Source{Locate: image.InRoot(j.containerRoot()), Frozen: j.frozen, Variables: variables, Tokens: j.tokens}
	j.evidence.HeldTokens, err = edit.WriteNotes(context.Background(), j.draft.Images(), source)
	return err
}
