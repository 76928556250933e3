package reseed

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"sort"

	"github.com/rekindle-dev/rekindle/criu/image"
)

// Go programs are usually stripped, so this file goes by what the runtime itself needs.

const goBuildInfoMagic = "\xff Go buildinf:"

// Limits on one Go program. The runtime itself allows 10,000 threads.
const (
	maxGoData    = 256 << 20
	maxGoGlobals = 1 << 18
	maxGoMs      = 1 << 14
	maxGoMSize   = 4096
	maxGoSteps   = 1 << 18
)

func goBuildInfoOf(p *process, m *module) (uint64, bool) {
	if section, ok := m.section(".go.buildinfo"); ok {
		return section.Start, true
	}
	// The file may have lost its section headers.
	for _, segment := range m.data() {
		if string(p.record(segment.Start, len(goBuildInfoMagic))) == goBuildInfoMagic {
			return segment.Start, true
		}
	}
	return 0, false
}

type goBuild struct {
	version string
	// minor is zero if the version names none.
	minor  int
	plugin bool
}

// readGoBuild reads the two strings that follow the header: the version, and the modules with the build's settings.
func readGoBuild(p *process, info uint64) goBuild {
	const flags, inlineStrings, headerSize = 15, 2, 32
	header := p.record(info, headerSize)
	if header == nil || header[flags]&inlineStrings == 0 {
		return goBuild{version: "a version before 1.18"}
	}
	version, next := readGoString(p, info+headerSize)
	settings, _ := readGoString(p, next)
	build := goBuild{version: string(version), plugin: bytes.Contains(settings, []byte("\t-buildmode=plugin\n"))}
	_, _ = fmt.Sscanf(build.version, "go1.%d", &build.minor)
	return build
}

func readGoString(p *process, addr uint64) (text []byte, next uint64) {
	const maxLength = 1 << 20
	length, size := binary.Uvarint(p.record(addr, binary.MaxVarintLen64))
	if size <= 0 || length > maxLength {
		return nil, 0
	}
	start := addr + uint64(size)
	return p.record(start, int(length)), start + length
}

// A goProgram is a program or library, as its runtime.moduledata describes it.
type goProgram struct {
	*process
	text image.Range
	// bss has the variables that hold pointers, and plainBSS the others.
	bss, plainBSS image.Range
	// initialized has the variables that start with a value.
	initialized image.Range

	names, functions, index uint64
	namesSize, indexLength  int

	allNames record

	// globals are the addresses that variables point at, each once.
	globals []uint64
	// selfOwned are the variables that could be m0: the first word leads to a G that names it as its M.
	selfOwned []uint64
}

// Offsets in runtime.moduledata, whose start has not changed since Go 1.18.
const (
	goModuleNames     = 8
	goModuleFunctions = 104
	goModuleIndex     = 128
	goModuleText      = 176
	goModulePlainData = 192
	goModuleDataEnd   = 216
	goModuleBSS       = 224
	goModulePlainBSS  = 240
	goModuleSize      = 256
)

// findGoProgram looks for the moduledata, which starts with a pointer to the table of functions.
func findGoProgram(p *process, data []image.Range) (*goProgram, bool) {
	const step = 64 << 10
	budget := maxGoData
	for _, segment := range data {
		for addr := segment.Start &^ (wordSize - 1); addr < segment.End && budget > 0; addr += step {
			budget -= step
			content := p.record(addr, int(min(step+goModuleSize, segment.End-addr)))
			for offset := 0; offset+goModuleSize <= len(content); offset += wordSize {
				if program, ok := parseGoModule(p, content[offset:]); ok {
					return program, true
				}
			}
		}
	}
	return nil, false
}

func parseGoModule(p *process, module record) (*goProgram, bool) {
	// The names follow the table's header closely.
	const maxHeaderSize = 256
	header := module.word(0)
	names := module.word(goModuleNames)
	if names <= header || names-header > maxHeaderSize || module.word(goModuleNames+8) != module.word(goModuleNames+16) {
		return nil, false
	}
	rangeAt := func(offset int) image.Range {
		return image.Range{Start: module.word(offset), End: module.word(offset + wordSize)}
	}
	text, bss, plainBSS := rangeAt(goModuleText), rangeAt(goModuleBSS), rangeAt(goModulePlainBSS)
	if text.Start >= text.End || bss.Start > bss.End || plainBSS.Start > plainBSS.End {
		return nil, false
	}
	const magic118, magic120 = 0xfffffff0, 0xfffffff1
	if magic := p.Uint32(header); magic != magic118 && magic != magic120 {
		return nil, false
	}
	return &goProgram{
		process: p, text: text, bss: bss, plainBSS: plainBSS,
		initialized: image.Range{Start: module.word(goModulePlainData), End: module.word(goModuleDataEnd)},
		names:       names,
		namesSize:   int(module.uint32(goModuleNames + wordSize)),
		functions:   module.word(goModuleFunctions),
		index:       module.word(goModuleIndex),
		indexLength: int(module.uint32(goModuleIndex + wordSize)),
	}, true
}

// eachDumped visits the parts of r that the process has written to. It reports false if those are too large.
func (g *goProgram) eachDumped(r image.Range, visit func(addr uint64, content record)) bool {
	var total uint64
	for _, part := range g.Dumped(r) {
		total += part.Size()
		if total > maxGoData {
			return false
		}
		visit(part.Start, g.record(part.Start, int(part.Size())))
	}
	return true
}

// goGM is where a G names its M. The compiler and the linker depend on that.
const goGM = 48

func (g *goProgram) readGlobals() bool {
	complete := g.eachDumped(g.bss, func(addr uint64, content record) {
		for offset := 0; offset < len(content) && len(g.globals) < maxGoGlobals; offset += wordSize {
			target := content.word(offset)
			if target == 0 || !g.writable(target) {
				continue
			}
			g.globals = append(g.globals, target)
			if variable := addr + uint64(offset); g.bss.Contains(target) && g.Word(target+goGM) == variable {
				g.selfOwned = append(g.selfOwned, variable)
			}
		}
	})
	if len(g.globals) == maxGoGlobals {
		return false
	}
	slices.Sort(g.globals)
	g.globals = slices.Compact(g.globals)
	return complete
}

// firstM finds m0, the only M that is a variable.
func (g *goProgram) firstM(hasGenerator func(m record) bool) (uint64, bool) {
	lacksGenerator := func(addr uint64) bool { return !hasGenerator(g.record(addr, maxGoMSize)) }
	found := slices.DeleteFunc(slices.Clone(g.selfOwned), lacksGenerator)
	if len(found) != 1 {
		return 0, false
	}
	return found[0], true
}

// isM wants a G that names addr as its M, among the first fields. One of those is
// g0 and one gsignal: a new M gets the former late, and an exiting one loses the latter early.
func (g *goProgram) isM(addr uint64) bool {
	const fields = 11
	namesIt := func(field uint64) bool { return field != 0 && g.Word(field+goGM) == addr }
	return slices.ContainsFunc(g.record(addr, fields*wordSize).words(), namesIt)
}

// allMs returns the list allm, and the offset of its link, which varies even among patch releases.
// It is the longest list of Ms from a variable to m0, as the scheduler's other lists hold only some of them.
func (g *goProgram) allMs(m0 uint64) (all []uint64, link int) {
	steps := 0
	for _, head := range g.globals {
		if head == m0 || !g.isM(head) {
			continue
		}
		steps += maxGoMSize / wordSize
		for offset := 0; offset < maxGoMSize; offset += wordSize {
			list := g.followMs(head, m0, offset)
			steps += len(list) - 1
			if steps > maxGoSteps {
				return nil, 0
			}
			if list[len(list)-1] == m0 && g.Word(m0+uint64(offset)) == 0 && len(list) > len(all) {
				all, link = list, offset
			}
		}
	}
	return all, link
}

// followMs follows one field for as long as it leads to another M.
func (g *goProgram) followMs(head, m0 uint64, link int) []uint64 {
	list := []uint64{head}
	seen := map[uint64]bool{head: true}
	for m := head; m != m0 && len(list) < maxGoMs; {
		m = g.Word(m + uint64(link))
		if seen[m] || !g.isM(m) {
			break
		}
		seen[m] = true
		list = append(list, m)
	}
	return list
}

// An entry of the index is the offsets of a function's code and of its description. The last one only ends the code.
func (g *goProgram) indexEntry(i int) record { return g.record(g.index+uint64(i)*wordSize, wordSize) }

func (g *goProgram) functionStart(i int) uint64 {
	return g.text.Start + uint64(g.indexEntry(i).uint32(0))
}

// functionName is empty if the name is long.
func (g *goProgram) functionName(i int) string {
	const maxName = 64
	description := g.functions + uint64(g.indexEntry(i).uint32(4))
	return g.CString(g.names+uint64(g.Uint32(description+4)), maxName)
}

// firstMethod names the first function of an interface's table. It is empty if itab is something else.
func (g *goProgram) firstMethod(itab uint64) string {
	const methods = 24
	pc := g.Word(itab + methods)
	if !g.text.Contains(pc) {
		return ""
	}
	i := sort.Search(g.indexLength, func(i int) bool { return g.functionStart(i) >= pc })
	if i == g.indexLength || g.functionStart(i) != pc {
		return ""
	}
	return g.functionName(i)
}

// readNames reports false if the table of the functions' names cannot be read.
func (g *goProgram) readNames() bool {
	if g.namesSize <= maxGoData {
		g.allNames = g.record(g.names, g.namesSize)
	}
	return g.allNames != nil
}

// links reports whether the linker has kept a function, inlined or not.
func (g *goProgram) links(function string) bool {
	return bytes.Contains(g.allNames, []byte("\x00"+function+"\x00"))
}
