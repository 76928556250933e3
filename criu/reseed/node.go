package reseed

import (
	"slices"

	"github.com/rekindle-dev/rekindle/criu"
)

// The major versions of V8 that are known: those of Node.js 18 to 26.
const oldestV8, newestV8 = 10, 14

// findNode sees to Math.random, and to the bytes that Node.js draws ahead. All else in crypto asks OpenSSL each time.
func findNode(p *process) {
	for _, m := range p.modulesExporting("node_module_register") {
		forgetBuiltinsCopies(m)
		reseedNode(p, m)
	}
}

// forgetBuiltinsCopies leaves a module the mappings that the loader made. V8 maps its builtins once
// more beside each isolate's code, and such a mapping would be taken for the module's place.
func forgetBuiltinsCopies(m *module) {
	var largest criu.Area
	for _, area := range m.areas {
		if area.Executable() && area.Size() > largest.Size() {
			largest = area
		}
	}
	m.areas = slices.DeleteFunc(m.areas, func(area criu.Area) bool {
		return area.Executable() && area.Start-area.Offset != largest.Start-largest.Offset
	})
}

func reseedNode(p *process, m *module) {
	major := 0
	if symbol, ok := m.export("_ZN2v88internal7Version6major_E"); ok {
		major = int(p.Uint32(symbol.Start))
	}
	if major < oldestV8 || major > newestV8 {
		p.unproven("Node.js (V8 %d in %s), as only Node.js 18 to 26 are known", major, m.name())
		return
	}
	refuse := func(err error) { p.unproven("Node.js (V8 %d in %s), %v", major, m.name(), err) }
	engine, err := openV8(p, m)
	if err != nil {
		refuse(err)
		return
	}
	if err := engine.reseedMathRandom(); err != nil {
		refuse(err)
	}
	engine.findScopes(batchVariables(), func(scopes []v8Scope, err error) {
		if err != nil {
			refuse(err)
		}
		for _, scope := range scopes {
			refillBatches(engine, scope)
		}
	})
}

// A batch is random bytes that a module has drawn ahead, and keeps in its variables.
type batch struct {
	owner string
	// marks are variables that only this module has together.
	marks []string
	// buffers are the variables that hold the bytes. Each is undefined until it is needed, or a typed array.
	buffers []string
}

func batches() []batch {
	return []batch{
		{"crypto.randomUUID and crypto.randomInt", []string{"randomCacheOffset", "asyncCacheFillInProgress"}, []string{"randomCache", "uuidData"}},
		{"the package uuid", []string{"rnds8Pool", "poolPtr"}, []string{"rnds8Pool"}},
		{"the package nanoid", []string{"POOL_SIZE_MULTIPLIER", "poolOffset", "pool"}, []string{"pool"}},
	}
}

func batchVariables() (names []string) {
	for _, b := range batches() {
		names = slices.Concat(names, b.marks, b.buffers)
	}
	return names
}

// refillBatches replaces the bytes and leaves the position in them, which a thread may have been stopped with.
func refillBatches(engine *v8, scope v8Scope) {
	for _, b := range batches() {
		if !scope.hasAll(b.marks) {
			continue
		}
		for _, name := range b.buffers {
			value := engine.variable(scope, name)
			if engine.isOddball(value) {
				continue
			}
			bytes, ok := engine.bytesOf(value)
			if !ok {
				engine.unproven("the batch of %s in Node.js, whose layout is not known", b.owner)
				continue
			}
			engine.patch(random(int(bytes.Size()), bytes.Start))
		}
	}
}
