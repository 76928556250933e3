package reseed

import (
	"encoding/binary"
	"errors"
	"slices"
)

// A v8Scope is a context: the variables of a function or a module that its closures use.
type v8Scope struct {
	context v8Object
	locals  v8Locals
}

// v8Locals is what a ScopeInfo says of its contexts' variables, which take their last slots.
type v8Locals struct {
	count int
	// indexes has only the names that were asked for.
	indexes map[string]int
}

func (s v8Scope) hasAll(names []string) bool {
	for _, name := range names {
		if _, ok := s.locals.indexes[name]; !ok {
			return false
		}
	}
	return true
}

// variable returns a value, or the integer zero if there is no such variable.
func (v *v8) variable(s v8Scope, name string) uint64 {
	index, ok := s.locals.indexes[name]
	if !ok {
		return 0
	}
	value := v.Word(s.context.slot(v.length(s.context) - s.locals.count + index))
	if cell, ok := v.objectOfType(value, v.layout.contextCell); ok && v.layout.contextCell != 0 {
		return v.field(cell, wordSize)
	}
	return value
}

// Limits on the search for scopes. A large bundle has some 100,000 variables in contexts.
const (
	maxScopeLocals = 1 << 18
	maxScopeReads  = 1 << 22
	maxScopes      = 1 << 16
)

// A scopeSearch looks for the start of a context: one of the maps, a length and a ScopeInfo.
type scopeSearch struct {
	*v8
	names []string
	maps  map[uint64]bool
	// known has each ScopeInfo that was read.
	known map[uint64]v8Locals
	reads int
	found []v8Scope
}

// findScopes asks for a pass over memory, and calls then with the scopes that have two or more of the names.
func (v *v8) findScopes(names []string, then func([]v8Scope, error)) {
	s := &scopeSearch{v8: v, names: names, maps: v.contextMaps(), known: map[uint64]v8Locals{}}
	v.scan(s.visit, func() {
		if s.exhausted() {
			then(nil, errors.New("which has too many variables to search"))
			return
		}
		then(s.found, nil)
	})
}

// maxNativeSlots is three times what a native context has.
const maxNativeSlots = 1 << 10

// contextMaps returns the maps of all kinds of context. Each native context has its own.
func (v *v8) contextMaps() map[uint64]bool {
	maps := map[uint64]bool{}
	for _, native := range v.nativeContexts {
		slots := v.slots(native, maxNativeSlots)
		for offset := 0; offset < len(slots); offset += wordSize {
			m, ok := v.object(slots.word(offset))
			if ok && v.isContextType(v.describedType(m)) && v.typeOf(m) == v.layout.mapType {
				maps[slots.word(offset)] = true
				maps[uint64(m)+1] = true
			}
		}
	}
	return maps
}

func (s *scopeSearch) exhausted() bool { return s.reads > maxScopeReads || len(s.found) > maxScopes }

func (s *scopeSearch) visit(addr uint64, block []byte) {
	for offset := 0; offset < len(block); offset += wordSize {
		first := binary.NativeEndian.Uint64(block[offset:])
		// Past the end of the block, the length reads as zero and passes.
		if !isV8Pointer(first) || record(block).uint32(offset+v8Length) != 0 || !s.maps[first] || s.exhausted() {
			continue
		}
		context := v8Object(addr + uint64(offset))
		info := record(block).word(offset + v8Content)
		if offset+v8Content >= len(block) {
			info = s.Word(context.slot(0))
		}
		s.consider(context, info)
	}
}

func (s *scopeSearch) consider(context v8Object, info uint64) {
	locals, ok := s.known[info]
	if !ok {
		locals = s.readLocals(info)
		s.known[info] = locals
	}
	if len(locals.indexes) < 2 {
		return
	}
	// A ScopeInfo, the outer context, and perhaps an extension come before the variables.
	s.reads++
	if header := s.length(context) - locals.count; header == 2 || header == 3 {
		s.found = append(s.found, v8Scope{context, locals})
	}
}

func (s *scopeSearch) readLocals(value uint64) v8Locals {
	s.reads++
	info, ok := s.objectOfType(value, s.layout.scopeInfo)
	if !ok {
		return v8Locals{}
	}
	locals := v8Locals{count: v8Integer(s.field(info, (1+s.layout.localCount)*wordSize))}
	if locals.count <= 0 || locals.count > maxScopeLocals {
		return v8Locals{}
	}
	start := uint64(info) + uint64(1+s.layout.firstLocal)*wordSize
	// In some versions a module counts its exports here.
	if !isV8Pointer(s.Word(start)) {
		start += wordSize
	}
	first, _ := s.object(s.Word(start))
	if s.isString(first) {
		names := s.record(start, locals.count*wordSize)
		for offset := 0; offset < len(names); offset += wordSize {
			s.note(&locals, names.word(offset), offset/wordSize)
		}
		return locals
	}
	// A large scope has a hash table instead, in which a name is followed by its index.
	const slotsPerName = 8
	table := s.slots(first, slotsPerName*(locals.count+1))
	for offset := 0; offset < len(table); offset += wordSize {
		s.note(&locals, table.word(offset), v8Integer(table.word(offset+wordSize)))
	}
	return locals
}

// note records a variable's index, if its name is wanted.
func (s *scopeSearch) note(locals *v8Locals, value uint64, index int) {
	if !isV8Pointer(value) || index < 0 || index >= locals.count {
		return
	}
	s.reads++
	name := s.shortString(value)
	if !slices.Contains(s.names, name) {
		return
	}
	if locals.indexes == nil {
		locals.indexes = map[string]int{}
	}
	locals.indexes[name] = index
}

func (v *v8) isString(o v8Object) bool {
	const firstOtherType = 128
	return v.typeOf(o) < firstOtherType
}

// shortString returns the text of a name that has one byte a character. It is empty if that is long.
func (v *v8) shortString(value uint64) string {
	const stringLength, maxLength = 12, 32
	o, ok := v.object(value)
	if !ok {
		return ""
	}
	length := v.Uint32(uint64(o) + stringLength)
	if length > maxLength {
		return ""
	}
	return string(v.record(o.slot(0), int(length)))
}
