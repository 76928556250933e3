package hotspot

import "encoding/binary"

// The tags of a constant pool's entries, as in a class file.
const (
	tagText    = 1
	tagInteger = 3
	tagLong    = 5
	tagString  = 8
)

// A class file has 16 bits for each count.
const maxPoolEntries, maxMethods = 1 << 16, 1 << 16

// A Pool holds the constants of a class.
type Pool struct {
	vm *VM
	// Each tag has a word in entries.
	tags, entries []byte
}

// Pool is empty for the class of an array.
func (c *Class) Pool() Pool {
	vm := c.vm
	if c.isArray() {
		return Pool{vm: vm}
	}
	addr := vm.follow(c.addr, "InstanceKlass::_constants")
	tags := vm.byteArray(vm.follow(addr, "ConstantPool::_tags"))
	tags = tags[:min(len(tags), maxPoolEntries)]
	return Pool{vm, tags, vm.read(addr+vm.sizeOf("ConstantPool"), uint64(len(tags))*wordSize)}
}

func (p Pool) entry(i int) uint64 { return binary.NativeEndian.Uint64(p.entries[i*wordSize:]) }

func (p Pool) text(index uint64) string {
	if index >= uint64(len(p.tags)) || p.tags[index] != tagText {
		p.vm.unknownLayout("a field has no name")
		return ""
	}
	return p.vm.symbol(p.entry(int(index)))
}

// A NameSet holds the names of some classes.
type NameSet map[uint64]bool

// Add puts in the name of c.
func (s NameSet) Add(c *Class) { s[c.symbol] = true }

// Mentions reports whether the pool has one of the names.
func (p Pool) Mentions(names NameSet) bool {
	for i, tag := range p.tags {
		if tag == tagText && names[p.entry(i)] {
			return true
		}
	}
	return false
}

// Numbers returns the literals of type long, and those of type int that are too large for an instruction.
func (p Pool) Numbers() []int64 {
	var numbers []int64
	for i, tag := range p.tags {
		switch tag {
		case tagInteger:
			numbers = append(numbers, int64(int32(p.entry(i))))
		case tagLong:
			numbers = append(numbers, int64(p.entry(i)))
		}
	}
	return numbers
}

// Strings returns the literals of type String.
func (p Pool) Strings() []string {
	var texts []string
	for i, tag := range p.tags {
		// Before Java 17, an anonymous class marks an entry that it has replaced with a null or an odd address.
		if addr := p.entry(i); tag == tagString && addr != 0 && addr&1 == 0 {
			texts = append(texts, p.vm.symbol(addr))
		}
	}
	return texts
}

// EachMethod calls visit with the bytecode of each of the class's methods.
func (c *Class) EachMethod(visit func(code []byte)) {
	vm := c.vm
	if c.isArray() {
		return
	}
	methods := vm.follow(c.addr, "InstanceKlass::_methods")
	count := vm.uint32(methods + vm.offset("Array<int>::_length"))
	for i := uint64(0); i < min(count, maxMethods) && vm.err == nil; i++ {
		method := vm.word(methods + vm.offset("Array<Method*>::_data") + i*wordSize)
		constant := vm.follow(method, "Method::_constMethod")
		size := vm.uint16(constant + vm.offset("ConstMethod::_code_size"))
		visit(vm.read(constant+vm.sizeOf("ConstMethod"), size))
	}
}
