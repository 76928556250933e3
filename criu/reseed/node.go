package reseed

import (
	"slices"

	"github.com/rekindle-dev/rekindle/criu/image"
)

// The major versions of V8 that are known: those of Node.js 18 to 26.
const oldestV8, newestV8 = 10, 14

// findNode reseeds Math.random, and the bytes that Node.js draws ahead. All else in crypto asks OpenSSL each time.
func findNode(p *process) {
	for _, m := range p.modules {
		if m.exports("node_module_register") {
			forgetBuiltinsCopies(m)
			reseedNode(p, m)
		} else if len(m.texts[textV8]) > 0 {
			p.unproven("V8 (in %s), which is known only in a Node.js that exports its symbols", m.name())
		}
	}
}

// forgetBuiltinsCopies leaves a module the mappings that the loader made. V8 maps its builtins once
// more beside each isolate's code, and such a mapping would be taken for the module's place.
func forgetBuiltinsCopies(m *module) {
	var largest image.Area
	for _, area := range m.areas {
		if area.Executable() && area.Size() > largest.Size() {
			largest = area
		}
	}
	m.areas = slices.DeleteFunc(m.areas, func(area image.Area) bool {
		return area.Executable() && area.Start-area.Offset != largest.Start-largest.Offset
	})
}

func reseedNode(p *process, m *module) {
	major := p.Uint32(m.export("_ZN2v88internal7Version6major_E").Start)
	if major < oldestV8 || major > newestV8 {
		p.unproven("Node.js (V8 %d in %s), as only Node.js 18 to 26 are known", major, m.name())
		return
	}
	engine := &v8{process: p, module: m}
	refuse := func(err error) {
		if engine.exhausted() {
			err = errV8TooLarge
		}
		p.unproven("Node.js (V8 %d in %s), %v", major, m.name(), err)
	}
	if err := engine.open(); err != nil {
		refuse(err)
		return
	}
	if err := engine.reseedMathRandom(); err != nil {
		refuse(err)
	}
	findBatches(engine, refuse)
}
