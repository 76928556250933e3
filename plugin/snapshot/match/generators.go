package match

import (
	"strings"

	"github.com/rekindle-dev/rekindle/plugin/contract"
	"github.com/rekindle-dev/rekindle/plugin/reason"
)

// judgeGenerators refuses a dump whose clones might all draw the same numbers.
func judgeGenerators(c Container, _ Evidence) []Obstacle {
	if c.Standing == nil || len(c.Standing.Generators) == 0 || c.Settings.Allows(contract.SharedRandom) {
		return nil
	}
	return []Obstacle{obstacle(reason.UnknownGenerator, "every clone would draw the same random numbers, because these cannot be reseeded: %.400s",
		strings.Join(c.Standing.Generators, ", ")).unless(Vouch{Allow: contract.SharedRandom})}
}
