package reseed

import (
	"encoding/binary"
	"slices"
	"strings"
)

// A v8Scope is a context: the variables of a function or a module that its closures use.
type v8Scope struct {
	context v8Object
	locals  *v8Locals
}

// v8Locals is what a ScopeInfo says of its contexts' variables, which take their last slots.
type v8Locals struct {
	count int
	// indexes has only the names that were asked for. A bundler joins many modules in one scope, and
	// numbers the names that clash, so pool2 and pool$1 count as pool.
	indexes map[string][]int

	wanted bool
	// samples counts the contexts that were sampled.
	samples int
}

func (l *v8Locals) hasAll(names []string) bool {
	return !slices.ContainsFunc(names, func(name string) bool { return len(l.indexes[name]) == 0 })
}

// A v8Variable is a value, and the address of the word that holds it.
type v8Variable struct{ addr, value uint64 }

func (v *v8) variableAt(s v8Scope, index int) v8Variable {
	addr := s.context.slot(v.length(s.context) - s.locals.count + index)
	if cell, ok := v.objectOfType(v.word(addr), v.layout.contextCell); ok && v.layout.contextCell != 0 {
		addr = uint64(cell) + wordSize
	}
	return v8Variable{addr, v.word(addr)}
}

func (v *v8) variables(s v8Scope, name string) (found []v8Variable) {
	for _, index := range s.locals.indexes[name] {
		found = append(found, v.variableAt(s, index))
	}
	return found
}

// Limits on the search for scopes. A large bundle has some 100,000 variables in contexts.
const (
	maxScopeLocals = 1 << 18
	maxScopeCache  = 1 << 20
	maxScopes      = 1 << 16
	// A module has one context, and a function may have millions.
	maxScopeSamples = 4
)

// A scopeSearch looks for the start of a context: one of the maps, a length and a ScopeInfo.
type scopeSearch struct {
	*v8
	// names are the variables that wanted may ask for.
	names  []string
	wanted func(*v8Locals) bool
	maps   map[uint64]bool
	// infos has each ScopeInfo that was read, and strings each name. A name of no interest is empty.
	infos   map[uint64]*v8Locals
	strings map[uint64]string

	found []v8Scope
	// pools are looked for in the first few contexts of every function, wanted or not.
	pools []pool
}

// findScopes asks for a pass over memory, and calls then when that is over.
func (v *v8) findScopes(names []string, wanted func(*v8Locals) bool, then func(*scopeSearch)) {
	s := &scopeSearch{
		v8: v, names: names, wanted: wanted, maps: v.contextMaps(),
		infos: map[uint64]*v8Locals{}, strings: map[uint64]string{},
	}
	v.scan(s.visit, func() { then(s) })
}

// maxNativeSlots is three times what a native context has.
const maxNativeSlots = 1 << 10

// contextMaps returns the maps of all kinds of context. Each native context has its own.
func (v *v8) contextMaps() map[uint64]bool {
	maps := map[uint64]bool{}
	for _, native := range v.nativeContexts {
		for _, slot := range v.slots(native, maxNativeSlots).words() {
			m, ok := v.object(slot)
			if ok && v.isContextType(v.describedType(m)) && v.typeOf(m) == v.layout.mapType {
				maps[slot] = true
				maps[uint64(m)+1] = true
			}
		}
	}
	return maps
}

func (s *scopeSearch) overflowed() bool {
	return s.exhausted() || len(s.infos)+len(s.strings) > maxScopeCache || len(s.found) > maxScopes
}

func (s *scopeSearch) visit(addr uint64, block []byte) {
	for offset := 0; offset < len(block); offset += wordSize {
		first := binary.NativeEndian.Uint64(block[offset:])
		// Past the end of the block, the length reads as zero and passes.
		if !isV8Pointer(first) || record(block).uint32(offset+v8Length) != 0 || !s.maps[first] || s.overflowed() {
			continue
		}
		context := v8Object(addr + uint64(offset))
		info := record(block).word(offset + v8Content)
		if offset+v8Content >= len(block) {
			info = s.word(context.slot(0))
		}
		s.consider(context, info)
	}
}

func (s *scopeSearch) consider(context v8Object, info uint64) {
	locals, ok := s.infos[info]
	if !ok {
		locals = s.readLocals(info)
		if locals != nil {
			locals.wanted = s.wanted(locals)
		}
		s.infos[info] = locals
	}
	if locals == nil || !locals.wanted && locals.samples == maxScopeSamples {
		return
	}
	// A ScopeInfo, the outer context, and perhaps an extension come before the variables.
	if header := s.length(context) - locals.count; header != 2 && header != 3 {
		return
	}
	if locals.wanted {
		s.found = append(s.found, v8Scope{context, locals})
	}
	if locals.samples < maxScopeSamples {
		locals.samples++
		s.findPools(v8Scope{context, locals})
	}
}

func (s *scopeSearch) readLocals(value uint64) *v8Locals {
	info, ok := s.objectOfType(value, s.layout.scopeInfo)
	if !ok {
		return nil
	}
	count := v8Integer(s.field(info, (1+s.layout.localCount)*wordSize))
	if count <= 0 || count > maxScopeLocals {
		return nil
	}
	locals := &v8Locals{count: count}
	start := uint64(info) + uint64(1+s.layout.firstLocal)*wordSize
	// In some versions a module counts its exports here.
	if !isV8Pointer(s.word(start)) {
		start += wordSize
	}
	first, _ := s.object(s.word(start))
	if s.isString(first) {
		for index, name := range s.record(start, count*wordSize).words() {
			s.note(locals, name, index)
		}
		return locals
	}
	// A large scope has a hash table instead, in which a name is followed by its index.
	const slotsPerName = 8
	table := s.slots(first, slotsPerName*(count+1))
	for offset := 0; offset < len(table); offset += wordSize {
		s.note(locals, table.word(offset), v8Integer(table.word(offset+wordSize)))
	}
	return locals
}

// note records a variable's index, if its name is wanted.
func (s *scopeSearch) note(locals *v8Locals, value uint64, index int) {
	if !isV8Pointer(value) || index < 0 || index >= locals.count {
		return
	}
	name, ok := s.strings[value]
	if !ok {
		name = strings.TrimRight(s.shortString(value), "$0123456789")
		if !slices.Contains(s.names, name) {
			name = ""
		}
		s.strings[value] = name
	}
	if name == "" {
		return
	}
	if locals.indexes == nil {
		locals.indexes = map[string][]int{}
	}
	locals.indexes[name] = append(locals.indexes[name], index)
}

func (v *v8) isString(o v8Object) bool {
	const firstOtherType = 128
	return v.typeOf(o) < firstOtherType
}

func (v *v8) stringLength(o v8Object) int {
	const length = 12
	return int(v.record(uint64(o)+length, 4).uint32(0))
}

// shortString returns the text of a name that has one byte a character. It is empty if that is long.
func (v *v8) shortString(value uint64) string {
	const maxLength = 32
	o, ok := v.object(value)
	if !ok {
		return ""
	}
	length := v.stringLength(o)
	if length > maxLength {
		return ""
	}
	return string(v.record(o.slot(0), length))
}
