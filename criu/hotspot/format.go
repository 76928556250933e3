package hotspot

import (
	"encoding/binary"
	"math/bits"
)

// maxHeaderSize covers a mark, a class and an array's length in each format.
const maxHeaderSize = 24

// An objectFormat says how an object names its class, and how one refers to another.
type objectFormat struct {
	// A compact header has the class in the high bits of the mark. Otherwise it follows the mark.
	compact      bool
	compactShift uint64
	classes      compression
	references   compression
	lengthOffset uint64
	alignment    uint64
	objectClass  uint64
}

// A compression makes 32 bits of a pointer, if it is on.
type compression struct {
	on          bool
	base, shift uint64
}

func (c compression) size() uint64 {
	if c.on {
		return 4
	}
	return wordSize
}

func (c compression) load(data []byte) uint64 {
	if c.on {
		return uint64(binary.NativeEndian.Uint32(data))
	}
	return binary.NativeEndian.Uint64(data)
}

func (c compression) decode(stored uint64) uint64 { return c.base + stored<<c.shift }

func (c compression) encode(addr uint64) uint64 { return (addr - c.base) >> c.shift }

func (vm *VM) readFormat() {
	f := &vm.format
	f.compact = vm.enabled("UseCompactObjectHeaders")
	if vm.enabled("UseCompressedOops") {
		f.references = vm.readCompression("CompressedOops::", "_narrow_oop.")
	}
	if vm.enabled("UseCompressedClassPointers") {
		f.classes = vm.readCompression("CompressedKlassPointers::", "_narrow_klass.")
	}
	f.lengthOffset = wordSize + f.classes.size()
	if f.compact {
		f.compactShift = vm.constant("markWord::klass_shift")
		f.lengthOffset = wordSize
	}
	f.alignment = vm.uint32(vm.flags["ObjectAlignmentInBytes"])
	if f.alignment < wordSize || bits.OnesCount64(f.alignment) != 1 {
		vm.unknownLayout("objects are aligned to %d bytes", f.alignment)
	}
	f.objectClass = vm.word(vm.static(
		"vmClasses::_klasses[static_cast<int>(vmClassID::Object_klass_knum)]",
		"SystemDictionary::_well_known_klasses[SystemDictionary::Object_klass_knum]",
	))
}

func (vm *VM) readCompression(owner, member string) compression {
	find := func(field string) uint64 {
		return vm.static(owner+field, owner+member+field, "Universe::"+member+field)
	}
	return compression{on: true, base: vm.word(find("_base")), shift: vm.uint32(find("_shift"))}
}

// classOf returns the address that a header gives for its class.
func (f *objectFormat) classOf(header []byte) uint64 {
	if f.compact {
		return f.classes.decode(binary.NativeEndian.Uint64(header) >> f.compactShift)
	}
	return f.classes.decode(f.classes.load(header[wordSize:]))
}
