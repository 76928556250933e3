package restore

import (
	"github.com/rekindle-dev/rekindle/criu"
	"github.com/rekindle-dev/rekindle/criu/reseed"
)

// freshSeeds gives the clone's generators their own state.
func (r *restoration) freshSeeds() ([]criu.Patch, error) {
	return reseed.Patches(r.checkout.Dir().Images())
}
