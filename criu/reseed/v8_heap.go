package reseed

import (
	"math"

	"github.com/rekindle-dev/rekindle/criu/image"
)

// A v8Object is the address of an object in V8's heap. Its first word is its map, which tells its type.
// A value is a word that holds either such an address plus one, or a small integer in its upper half.
type v8Object uint64

// Arrays, contexts and strings have their length in the second word, and their content from the third.
const (
	v8Length  = 8
	v8Content = 16
)

func (o v8Object) slot(index int) uint64 { return uint64(o) + v8Content + uint64(index)*wordSize }

func isV8Pointer(value uint64) bool { return value%wordSize == 1 }

// v8Integer returns -1 for a value that is not a small integer.
func v8Integer(value uint64) int {
	if uint32(value) != 0 {
		return -1
	}
	return int(int32(value >> 32))
}

// object follows a value. If the freeze stopped a collection, the object may have moved and left its new address.
func (v *v8) object(value uint64) (v8Object, bool) {
	if !isV8Pointer(value) {
		return 0, false
	}
	addr := value - 1
	first := v.word(addr)
	if isV8Pointer(first) {
		return v8Object(addr), true
	}
	return v8Object(first), first != 0 && first%wordSize == 0 && isV8Pointer(v.word(first))
}

func (v *v8) objectOfType(value uint64, instanceType uint32) (v8Object, bool) {
	o, ok := v.object(value)
	return o, ok && v.typeOf(o) == instanceType
}

func (v *v8) is(value uint64, instanceType uint32) bool {
	_, ok := v.objectOfType(value, instanceType)
	return ok
}

func (v *v8) field(o v8Object, offset uint32) uint64 { return v.word(uint64(o) + uint64(offset)) }

func (v *v8) mapOf(o v8Object) v8Object {
	m, _ := v.object(v.field(o, 0))
	return m
}

func (v *v8) typeOf(o v8Object) uint32 { return v.describedType(v.mapOf(o)) }

// describedType is the instance type of a map's objects.
func (v *v8) describedType(m v8Object) uint32 {
	const instanceType = 12
	content := v.record(uint64(m)+instanceType, 4)
	if content == nil {
		return math.MaxUint32
	}
	return content.uint32(0) & math.MaxUint16
}

func (v *v8) length(o v8Object) int { return v8Integer(v.field(o, v8Length)) }

// slots copies an array's or a context's content. It is nil if there are more than limit.
func (v *v8) slots(o v8Object, limit int) record {
	length := v.length(o)
	if length < 0 || length > limit {
		return nil
	}
	return v.record(o.slot(0), length*wordSize)
}

// isOddball reports whether a value is undefined or the like.
func (v *v8) isOddball(value uint64) bool { return v.is(value, v.layout.oddball) }

// A JavaScript object has its map, the store of its properties and that of its elements.
const (
	v8Properties = 8
	v8Elements   = 16
)

// propertiesOf returns words among which are the values of an object's properties.
func (v *v8) propertiesOf(value uint64) record {
	const mapInstanceWords, propertyArrayLength, maxProperties = 8, 1<<10 - 1, 1 << 10
	o, ok := v.object(value)
	if !ok {
		return nil
	}
	words := v.record(uint64(o), int(uint8(v.field(v.mapOf(o), mapInstanceWords)))*wordSize)
	store, ok := v.object(words.word(v8Properties))
	if !ok {
		return words
	}
	if v.typeOf(store) == v.layout.propertyArray {
		// The object's hash shares the word with the length.
		return append(words, v.record(store.slot(0), v.length(store)&propertyArrayLength*wordSize)...)
	}
	return append(words, v.slots(store, maxProperties)...)
}

// bytesOf returns the memory of a typed array, if that is still allocated. But for a short one's, it
// comes from malloc, so the dead array of a module that was unloaded may point at anything.
func (v *v8) bytesOf(value uint64) (image.Range, bool) {
	view, ok := v.objectOfType(value, v.layout.typedArray)
	if !ok {
		return image.Range{}, false
	}
	size := v.field(view, v.layout.viewLength)
	if inHeap, ok := v.objectOfType(v.field(view, v8Elements), v.layout.byteArray); ok && v.length(inHeap) > 0 {
		return image.Range{Start: inHeap.slot(0), End: inHeap.slot(0) + size}, size > 0 && size <= uint64(v.length(inHeap))
	}
	buffer, ok := v.bufferOf(view)
	if !ok {
		return image.Range{}, false
	}
	start := v.field(buffer, v.layout.bufferData)
	store := image.Range{Start: start, End: start + v.field(buffer, v.layout.bufferLength)}
	start = v.field(view, v.layout.viewData)
	bytes := image.Range{Start: start, End: start + size}
	if !store.Contains(bytes.Start) || bytes.End <= bytes.Start || bytes.End > store.End {
		return image.Range{}, false
	}
	extension := v.field(buffer, v.layout.bufferData+wordSize)
	return bytes, v.ownsStore(extension, store)
}

// bufferOf returns the ArrayBuffer of a typed array, which is the only one among its first fields.
func (v *v8) bufferOf(view v8Object) (v8Object, bool) {
	const fields = 6
	for offset := uint32(wordSize); offset < fields*wordSize; offset += wordSize {
		if buffer, ok := v.objectOfType(v.field(view, offset), v.layout.arrayBuffer); ok {
			return buffer, true
		}
	}
	return 0, false
}

// ownsStore reports whether an ArrayBufferExtension has a shared_ptr to that memory's BackingStore, which counts an owner.
func (v *v8) ownsStore(extension uint64, store image.Range) bool {
	const fields, maxOwners = 4, 1 << 10
	content := v.record(extension, fields*wordSize)
	for offset := 0; offset < len(content); offset += wordSize {
		if !v.isBackingStore(content.word(offset), store) {
			continue
		}
		// The counters follow a table of virtual functions.
		owners := uint32(v.word(content.word(offset+wordSize) + wordSize))
		return owners > 0 && owners < maxOwners
	}
	return false
}

// isBackingStore wants the memory's address and length, which in some versions follow a table of virtual functions.
func (v *v8) isBackingStore(addr uint64, store image.Range) bool {
	content := v.record(addr, 3*wordSize)
	describes := func(offset int) bool {
		return content.word(offset) == store.Start && content.word(offset+wordSize) == store.Size()
	}
	return describes(0) || describes(wordSize)
}
