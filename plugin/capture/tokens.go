package capture

import (
	"context"

	"github.com/rekindle-dev/rekindle/criu/edit"
	"github.com/rekindle-dev/rekindle/criu/image"
)

// findTokens records where a restore must put the clone's own tokens.
func (j *job) findTokens() (err error) {
	j.evidence.HeldTokens, err = edit.NoteTokens(context.Background(), j.draft.Images(), image.InRoot(j.containerRoot()), j.tokens)
	return err
}
