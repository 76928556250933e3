package restore

import (
	"context"
	"errors"
	"io/fs"

	"github.com/rekindle-dev/rekindle/criu/image"
	"github.com/rekindle-dev/rekindle/criu/reseed"
	"github.com/rekindle-dev/rekindle/internal/disk"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/match"
)

// freshSeeds gives the clone's generators their own state.
func (r *restoration) freshSeeds(ctx context.Context, locate image.Locator) ([]image.Patch, error) {
	found, err := reseed.ReadFindings(r.checkout.Dir().Generators())
	if errors.Is(err, fs.ErrNotExist) {
		found, err = r.findGenerators(ctx, locate)
	}
	if err != nil {
		return nil, err
	}
	// What the source's settings vouch for holds for its clones.
	if !r.snapshot.Settings.Allows(settings.SharedRandom) {
		if obstacle := match.JudgeUnproven(r.plan.Settings, found.Unproven).Outcome(); obstacle != nil {
			return nil, *obstacle
		}
	}
	return found.Patches()
}

// findGenerators searches a snapshot whose capture did not, once for all its clones on this node.
func (r *restoration) findGenerators(ctx context.Context, locate image.Locator) (reseed.Findings, error) {
	kept := r.snapshot.Dir.LateGenerators()
	if found, err := reseed.ReadFindings(kept); err == nil {
		return found, nil
	}
	dump := reseed.Dump{Dir: r.snapshot.Dir.Images(), Locate: locate, Started: r.snapshot.Started, Frozen: r.snapshot.Created}
	found, err := reseed.Find(ctx, dump)
	if err != nil {
		return reseed.Findings{}, err
	}
	// Another pod may have the file that this one lacks.
	if !found.Incomplete {
		_ = disk.Write(kept, found) // or else the next clone searches again
	}
	return found, nil
}
