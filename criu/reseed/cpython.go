package reseed

// Offsets that CPython has kept since 3.8, but in its builds without the GIL.
const (
	pyObjectType     = 8
	pyObjectSize     = 16 // the header's, and the offset of a length
	pyWeakrefTarget  = 16
	pyTypeName       = 24
	pyTypeBasicSize  = 32
	pyTypeFlags      = 168
	pyTypeBase       = 256
	pyTypeDictOffset = 288
)

// Bits of a type's flags.
const (
	pyInlineValues = 1 << 2
	pyManagedDict  = 1 << 4
	pyHasGC        = 1 << 14
	pyIsInt        = 1 << 24
	pyIsString     = 1 << 28
	pyIsDict       = 1 << 29
	pyIsType       = 1 << 31
)

const oldestPython, newestPython = 8, 15

// An interpreter is the CPython of one process.
type interpreter struct {
	*process
	// minor is the version's second number. It is 10 for all before 3.11, which do not tell and do not differ.
	minor    int
	typeType uint64
	none     uint64
	types    map[uint64]*pyType
	// noneIsPinned is set once None's reference count has room for the references that patches add.
	noneIsPinned bool
}

// A pyType is a class.
type pyType struct {
	name       string
	base       uint64
	flags      uint64
	basicSize  uint64
	dictOffset uint64
}

// A pyObject is a live instance of a class that has to do with generators.
type pyObject struct {
	addr uint64
	// class is the address of its own class, and root the nearest ancestor whose layout is known.
	class uint64
	root  *pyType
}

// findPython takes two passes: one for the classes, and one for their instances.
func findPython(p *process) {
	modules := p.modulesExporting("_PyWeakref_RefType")
	if len(modules) == 0 {
		if len(p.modulesExporting("Py_Initialize")) > 0 {
			p.unproven("a build of Python whose layout is not known")
		}
		return
	}
	// Two definitions are two interpreters, or a program's copy of a library's symbol, which then has no instances.
	for _, m := range modules {
		py := newInterpreter(p, m)
		if py == nil {
			return
		}
		p.findWords([]uint64{m.export("_PyWeakref_RefType").Start}, py.findInstances)
	}
}

func newInterpreter(p *process, m *module) *interpreter {
	py := &interpreter{process: p, minor: 10, types: map[uint64]*pyType{}}
	if addr := p.boundAddress(m, "Py_Version"); addr != 0 {
		version := p.Uint32(addr)
		py.minor = int(version >> 16 & 0xff)
		if version>>24 != 3 || py.minor > newestPython {
			p.unproven("Python %d.%d, whose layout is not known", version>>24, py.minor)
			return nil
		}
	} else if len(p.modulesExporting("Py_InitializeFromConfig")) == 0 {
		p.unproven("Python before 3.%d, whose layout is not known", oldestPython)
		return nil
	}
	py.none = p.boundAddress(m, "_Py_NoneStruct")
	py.typeType = p.boundAddress(m, "PyType_Type")
	if p.CString(p.Word(py.typeType+pyTypeName), maxNameSize) != "type" {
		p.unproven("a free-threaded or debugging build of Python, whose layout is not known")
		return nil
	}
	return py
}

// maxPyTypes is some ten times what a program with PyTorch and its like has.
const maxPyTypes = 1 << 18

// typeAt returns nil unless a class is at addr.
func (py *interpreter) typeAt(addr uint64) *pyType {
	if known, ok := py.types[addr]; ok {
		return known
	}
	fields := py.record(addr, pyTypeDictOffset+wordSize)
	meta := fields.word(pyObjectType)
	if fields.uint32(0) == 0 || meta != py.typeType && py.Word(meta+pyTypeFlags)&pyIsType == 0 {
		return nil
	}
	if len(py.types) == maxPyTypes {
		py.unproven("Python, with more than %d classes", maxPyTypes)
		return nil
	}
	py.types[addr] = &pyType{
		name:       py.CString(fields.word(pyTypeName), maxNameSize),
		base:       fields.word(pyTypeBase),
		flags:      fields.word(pyTypeFlags),
		basicSize:  fields.word(pyTypeBasicSize),
		dictOffset: fields.word(pyTypeDictOffset),
	}
	return py.types[addr]
}

// hasClass knows all classes once findInstances has run.
func (py *interpreter) hasClass(name string) bool {
	for _, class := range py.types {
		if class.name == name {
			return true
		}
	}
	return false
}

// classOf returns the zero pyType if object is not one.
func (py *interpreter) classOf(object uint64) pyType {
	if class := py.typeAt(py.Word(object + pyObjectType)); class != nil {
		return *class
	}
	return pyType{}
}

// is reports whether the object's class has a flag such as pyIsInt.
func (py *interpreter) is(object, flag uint64) bool { return py.classOf(object).flags&flag != 0 }

func isGeneratorClass(name string) bool { return name == pyRandomClass || isNumpyClass(name) }

// ancestor returns the nearest class, from this one up, whose name is wanted, or nil.
func (py *interpreter) ancestor(class uint64, wanted func(name string) bool) *pyType {
	const deepest = 256
	for range deepest {
		t := py.typeAt(class)
		if t == nil || wanted(t.name) {
			return t
		}
		class = t.base
	}
	return nil
}

// findInstances is given all weak references. Those lead to all classes, as each is so listed by its bases.
func (py *interpreter) findInstances(weakrefs []match) {
	roots := map[uint64]*pyType{}
	var classes []uint64
	for _, weakref := range weakrefs {
		class := py.Word(weakref.addr - pyObjectType + pyWeakrefTarget)
		if root := py.ancestor(class, isGeneratorClass); root != nil && roots[class] == nil {
			roots[class] = root
			classes = append(classes, class)
		}
	}
	if len(classes) == 0 {
		return
	}
	py.findWords(classes, func(matches []match) {
		var objects []pyObject
		for _, m := range matches {
			if addr := m.addr - pyObjectType; py.isLive(addr, py.types[m.value]) {
				objects = append(objects, pyObject{addr, m.value, roots[m.value]})
			}
		}
		py.guarded("Python's random", func() { py.reseedRandom(objects) })
		py.guarded("NumPy", func() { py.reseedNumpy(objects) })
	})
}

// isLive tells an object from a freed one, and from other data that points to its class.
func (py *interpreter) isLive(addr uint64, class *pyType) bool {
	if addr%16 != 0 || py.references(addr) == 0 {
		return false
	}
	if class.flags&pyHasGC == 0 {
		return true
	}
	// The collector has it in a doubly linked list. During a collection, the link back counts some of its references.
	const flagBits, collecting, mostReferences = 3, 2, 1 << 16
	links := addr - 2*wordSize
	next, previous := py.Word(links), py.Word(links+wordSize)
	if py.Word(previous&^flagBits)&^flagBits == links {
		return true
	}
	references := uint64(py.references(addr))
	return previous&collecting != 0 && previous>>2 <= references && references < mostReferences && py.writable(next&^flagBits)
}

func (py *interpreter) references(object uint64) uint32 { return py.Uint32(object) }

// setNone points a slot to None. What it held is never freed.
func (py *interpreter) setNone(slot uint64) {
	py.patch(fixed64(slot, py.none))
	if py.minor < 12 && !py.noneIsPinned { // since then, None is immortal
		py.patch(fixed64(py.none, py.Word(py.none)+maxPlaces))
		py.noneIsPinned = true
	}
}
