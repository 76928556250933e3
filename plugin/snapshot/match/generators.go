package match

import (
	"fmt"

	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
)

// judgeGenerators refuses a dump whose clones might all draw the same numbers.
func judgeGenerators(c Container, _ snapshot.Evidence) []Obstacle {
	if c.Standing == nil {
		return nil
	}
	return JudgeUnproven(c.Settings, c.Standing.Generators).List
}

// JudgeUnproven is that rule alone. A restore needs it for a snapshot whose capture did not look for generators.
func JudgeUnproven(chosen settings.Container, generators []string) Obstacles {
	if len(generators) == 0 || chosen.Allows(settings.SharedRandom) {
		return Obstacles{}
	}
	found := obstacle(reason.UnknownGenerator,
		"every clone would draw the same random numbers, because these cannot be reseeded: %s",
		listGenerators(generators))
	return Obstacles{List: []Obstacle{found.unless(settings.Vouch{Allow: settings.SharedRandom})}, settings: chosen}
}

// maxGeneratorList leaves room for the rest of the message.
const maxGeneratorList = 400

// listGenerators names as many as fit, and counts the others.
func listGenerators(names []string) string {
	// A search makes no name this long, but a stored snapshot may hold anything.
	list := fmt.Sprintf("%.*s", maxGeneratorList, names[0])
	for i, name := range names[1:] {
		longer := list + ", " + name
		if len(longer) > maxGeneratorList {
			return fmt.Sprintf("%s, and %d more", list, len(names)-1-i)
		}
		list = longer
	}
	return list
}
