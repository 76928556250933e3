package match

import (
	"strings"

	"github.com/rekindle-dev/rekindle/plugin/contract"
	"github.com/rekindle-dev/rekindle/plugin/reason"
)

// judgeGenerators refuses a dump whose clones might all draw the same numbers.
func judgeGenerators(c Container, _ Evidence) []Obstacle {
	if c.Standing == nil {
		return nil
	}
	return JudgeUnproven(c.Settings, c.Standing.Generators).List
}

// JudgeUnproven is that rule alone. A restore needs it for a snapshot whose capture did not look for generators.
func JudgeUnproven(settings contract.Settings, generators []string) Obstacles {
	if len(generators) == 0 || settings.Allows(contract.SharedRandom) {
		return Obstacles{}
	}
	found := obstacle(reason.UnknownGenerator,
		"every clone would draw the same random numbers, because these cannot be reseeded: %.400s",
		strings.Join(generators, ", "))
	return Obstacles{List: []Obstacle{found.unless(Vouch{Allow: contract.SharedRandom})}, settings: settings}
}
