package capture

import (
	"context"

	"github.com/rekindle-dev/rekindle/criu/image"
	"github.com/rekindle-dev/rekindle/criu/reseed"
	"github.com/rekindle-dev/rekindle/internal/disk"
)

// findGenerators records what each restore must reseed, and refuses a dump in which that is not all.
func (j *job) findGenerators() error {
	locate := image.InRoot(j.containerRoot())
	dump := reseed.Dump{Dir: j.draft.Images(), Locate: locate, Started: j.Started, Frozen: j.manifest.Created}
	// A dump that is made is worth finishing, and the search has a limit of its own.
	found, err := reseed.Find(context.Background(), dump)
	if err != nil {
		return err
	}
	j.standing.Generators = found.Unproven
	if err := j.judge(); err != nil {
		return err
	}
	return disk.Write(j.draft.Generators(), found)
}
