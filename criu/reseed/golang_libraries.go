package reseed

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

var goObjectID = []goVariable{{"processUnique", 5}, {"objectIDCounter", 4}}

var goLibraries = []goLibrary{
	{"mongo-driver", "go.mongodb.org/mongo-driver/bson/primitive", "NewObjectIDFromTimestamp", goObjectID},
	{"mongo-driver", "go.mongodb.org/mongo-driver/v2/bson", "NewObjectIDFromTimestamp", goObjectID},
	{"rs/xid", "github.com/rs/xid", "NewWithTime", []goVariable{{"pid", 8}, {"objectIDCounter", 4}}},
	{"google/uuid", "github.com/google/uuid", "EnableRandPool", []goVariable{{"pool", 256}}},
	{"ulid", "github.com/oklog/ulid/v2", "Make", nil},
	{"ulid", "github.com/oklog/ulid/v2", "DefaultEntropy", nil},
}

func (g *goProgram) reseedLibraries(name string, m *module) {
	for _, library := range goLibraries {
		if !g.links(library.path + "." + library.function) {
			continue
		}
		if len(library.variables) == 0 {
			g.unproven("%s.%s (in %s), which draws ahead", library.name, library.function, name)
		} else if m == nil || !g.reseedVariables(library, m) {
			g.unproven("the IDs of %s (in %s, unless it is linked without -s)", library.name, name)
		}
	}
}

// reseedVariables reports false if one of the library's variables cannot be found.
func (g *goProgram) reseedVariables(library goLibrary, m *module) bool {
	for _, variable := range library.variables {
		place, ok := m.symbol(library.path + "." + variable.name)
		if !ok || place.Size() != variable.size {
			return false
		}
		g.patch(random(int(variable.size), place.Start))
	}
	return true
}
