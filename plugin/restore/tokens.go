package restore

import (
	"github.com/rekindle-dev/rekindle/criu"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/match"
)

// ownTokens gives the clone its pod's tokens, where its source had read its own.
func (r *restoration) ownTokens() ([]criu.Patch, error) {
	if r.snapshot.Evidence == nil || len(r.snapshot.Evidence.HeldTokens) == 0 {
		return nil, nil
	}
	return criu.TokenPatches(r.checkout.Dir().Images(), r.describe(match.Use{}).Tokens())
}
