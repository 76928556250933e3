package restore

import (
	"github.com/rekindle-dev/rekindle/criu/edit"
	"github.com/rekindle-dev/rekindle/criu/image"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/match"
)

// ownTokens gives the clone its pod's tokens, where its source had read its own.
func (r *restoration) ownTokens() ([]image.Patch, error) {
	if r.snapshot.Evidence == nil || len(r.snapshot.Evidence.HeldTokens) == 0 {
		return nil, nil
	}
	return edit.TokenPatches(r.checkout.Dir().Images(), r.describe(match.Use{}).Tokens())
}
