package capture

import (
	"fmt"

	"github.com/rekindle-dev/rekindle/criu/reseed"
	"github.com/rekindle-dev/rekindle/plugin/contract"
	"github.com/rekindle-dev/rekindle/plugin/reason"
)

// findGenerators records what each restore must reseed, and refuses a dump in which that is not all.
func (j *job) findGenerators() error {
	found, err := reseed.Find(j.draft.Images(), j.containerRoot())
	if err != nil {
		return fmt.Errorf("look for random generators: %w", err)
	}
	if len(found.Unproven) > 0 && !j.Plan.Settings.Allows(contract.SharedRandom) {
		return reason.UnknownGenerator.Because("%q cannot be reseeded; allow: [SharedRandom]", found.Unproven)
	}
	return nil
}
