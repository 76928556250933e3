package capture

import (
	"context"

	"github.com/rekindle-dev/rekindle/criu"
)

// findTokens records where a restore must put the clone's own tokens.
func (j *job) findTokens() (err error) {
	j.evidence.HeldTokens, err = criu.NoteTokens(context.Background(), j.draft.Images(), criu.InRoot(j.containerRoot()), j.tokens)
	return err
}
