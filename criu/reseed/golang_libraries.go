package reseed

import "github.com/rekindle-dev/rekindle/criu/image"

// A goLibrary draws once, and puts that into all of its IDs. Clones would make the same ones.
type goLibrary struct {
	// name is short, as a refusal has little room.
	name, path string
	// function is in a program only if that can make such an ID. The linker drops it otherwise.
	function string
	// variables hold what was drawn. There are none if that cannot be renewed.
	variables []goVariable
}

type goVariable struct {
	name string
	size uint64
}

func goLibraries() []goLibrary {
	objectID := []goVariable{{"processUnique", 5}, {"objectIDCounter", 4}}
	return []goLibrary{
		{"mongo-driver", "go.mongodb.org/mongo-driver/bson/primitive", "NewObjectIDFromTimestamp", objectID},
		{"mongo-driver", "go.mongodb.org/mongo-driver/v2/bson", "NewObjectIDFromTimestamp", objectID},
		{"rs/xid", "github.com/rs/xid", "NewWithTime", []goVariable{{"pid", 8}, {"objectIDCounter", 4}}},
		{"google/uuid", "github.com/google/uuid", "EnableRandPool", []goVariable{{"pool", 256}}},
		{"ulid", "github.com/oklog/ulid/v2", "Make", nil},
		{"ulid", "github.com/oklog/ulid/v2", "DefaultEntropy", nil},
	}
}

type symbolFinder func(name string) (image.Range, bool)

func noSymbols(string) (image.Range, bool) { return image.Range{}, false }

func (g *goProgram) reseedLibraries(name string, symbol symbolFinder) {
	for _, library := range goLibraries() {
		if g.links(library.path + "." + library.function) {
			g.reseedLibrary(library, name, symbol)
		}
	}
}

func (g *goProgram) reseedLibrary(library goLibrary, name string, symbol symbolFinder) {
	if len(library.variables) == 0 {
		g.unproven("%s.%s (in %s), which draws ahead", library.name, library.function, name)
	}
	for _, variable := range library.variables {
		place, ok := symbol(library.path + "." + variable.name)
		if !ok || place.Size() != variable.size {
			g.unproven("the IDs of %s (in %s, unless it is linked without -s)", library.name, name)
			return
		}
		g.patch(random(int(variable.size), place.Start))
	}
}
