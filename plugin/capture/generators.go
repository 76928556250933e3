package capture

import (
	"fmt"

	"github.com/rekindle-dev/rekindle/criu/reseed"
)

// findGenerators records what each restore must reseed, and refuses a dump in which that is not all.
func (j *job) findGenerators() error {
	found, err := reseed.Find(j.draft.Images(), j.containerRoot())
	if err != nil {
		return fmt.Errorf("look for random generators: %w", err)
	}
	j.standing.Generators = found.Unproven
	return j.judge()
}
