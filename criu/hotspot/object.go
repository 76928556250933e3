package hotspot

import (
	"encoding/binary"
	"strings"

	"github.com/rekindle-dev/rekindle/criu/image"
)

// An Object is one that the walk of the heap has passed. The zero Object is null, and all its fields read as zero.
type Object struct {
	Addr  uint64
	Class *Class

	// static is set for a class's mirror, whose fields are the static ones of Class.
	static      bool
	mayBeDebris bool
}

// IsNull reports whether there is no object.
func (o Object) IsNull() bool { return o.Class == nil }

// Has reports whether there is a field of that name.
func (o Object) Has(name string) bool {
	if o.IsNull() {
		return false
	}
	_, found := o.Class.field(name, o.static)
	return found
}

// field takes the first characters that its type may have.
func (o Object) field(name, types string) Field {
	f, found := o.Class.field(name, o.static)
	if !found || f.Type == "" || !strings.Contains(types, f.Type[:1]) {
		o.Class.vm.unknownLayout("%s lacks the field %s", o.Class.Name, name)
	}
	return f
}

// Place returns the address of a field of a primitive type, such as "J" for long.
func (o Object) Place(name, primitive string) uint64 {
	if o.IsNull() {
		return 0
	}
	return o.Addr + o.field(name, primitive).offset
}

func (o Object) read(name, primitive string, size uint64) []byte {
	if o.IsNull() {
		return make([]byte, size)
	}
	return o.Class.vm.read(o.Place(name, primitive), size)
}

// Long reads a field of type long.
func (o Object) Long(name string) uint64 { return binary.NativeEndian.Uint64(o.read(name, "J", 8)) }

// Int reads a field of type int.
func (o Object) Int(name string) uint32 { return binary.NativeEndian.Uint32(o.read(name, "I", 4)) }

// Bool reads a field of type boolean.
func (o Object) Bool(name string) bool { return o.read(name, "Z", 1)[0] != 0 }

// Slot returns where a field has its reference.
func (o Object) Slot(name string) image.Range {
	start := o.Addr + o.field(name, "L[").offset
	return image.Range{Start: start, End: start + o.Class.vm.format.references.size()}
}

// Target returns the address that a field refers to, or zero. It is good only for comparing.
func (o Object) Target(name string) uint64 {
	if o.IsNull() {
		return 0
	}
	vm := o.Class.vm
	slot := o.Slot(name)
	stored := vm.format.references.load(vm.read(slot.Start, slot.Size()))
	if stored == 0 {
		return 0
	}
	return vm.format.references.decode(stored)
}

// Get follows a field whose type is a class or an array, and checks that it leads to an object of that type.
func (o Object) Get(name string) Object {
	addr := o.Target(name)
	if addr == 0 {
		return Object{}
	}
	vm := o.Class.vm
	declared := strings.TrimSuffix(strings.TrimPrefix(o.field(name, "L[").Type, "L"), ";")
	if class := vm.heap.classAt(addr); class.Extends(declared) {
		return Object{Addr: addr, Class: class, mayBeDebris: o.mayBeDebris}
	}
	if !o.mayBeDebris {
		vm.fail(errAllocating)
	}
	return Object{}
}

// Elements returns where an array's elements are. The range is empty for anything else.
func (o Object) Elements() image.Range {
	if o.IsNull() {
		return image.Range{}
	}
	vm := o.Class.vm
	s := vm.heap.shapeOf(o.Class.addr)
	if s == nil || s.kind != arrayShape {
		return image.Range{}
	}
	start := o.Addr + s.size
	return image.Range{Start: start, End: start + vm.uint32(o.Addr+vm.format.lengthOffset)<<s.elementShift}
}

// Bytes returns an array's content, or nil if that is longer than limit.
func (o Object) Bytes(limit uint64) []byte {
	elements := o.Elements()
	if elements.Size() == 0 || elements.Size() > limit {
		return nil
	}
	return o.Class.vm.read(elements.Start, elements.Size())
}

// Compressed returns the object's address as references hold it.
func (o Object) Compressed() uint64 { return o.Class.vm.format.references.encode(o.Addr) }
