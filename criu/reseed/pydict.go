package reseed

const (
	pyDictKeys   = 32
	pyDictValues = 40
	// maxAttributes bounds the dictionary of an instance.
	maxAttributes = 1 << 12
	// maxHeapTypeSize is over twice what a class takes.
	maxHeapTypeSize = 2 << 10
)

// attributeSlot returns where an instance's attribute is stored, or zero if it has none.
// It reports false if the instance's dictionary cannot be understood.
func (py *interpreter) attributeSlot(object pyObject, name string) (slot uint64, ok bool) {
	dict, values := py.attributesOf(object)
	if values != 0 {
		return py.slotIn(py.sharedKeys(object.class), values, name)
	}
	if dict == 0 {
		return 0, true
	}
	if !py.is(dict, pyIsDict) {
		return 0, false
	}
	return py.slotIn(py.Word(dict+pyDictKeys), py.Word(dict+pyDictValues), name)
}

// attributesOf returns an instance's dictionary, or else the values that go with its class's shared keys.
func (py *interpreter) attributesOf(object pyObject) (dict, values uint64) {
	class := py.types[object.class]
	if py.minor < 11 || class.flags&pyManagedDict == 0 {
		if class.dictOffset == 0 {
			return 0, 0
		}
		return py.Word(object.addr + class.dictOffset), 0
	}
	dict = py.Word(object.addr - 3*wordSize)
	switch {
	case py.minor == 11:
		return dict, py.Word(object.addr - 4*wordSize)
	case py.minor == 12 && dict&1 != 0:
		return 0, dict + 1
	case py.minor > 12 && dict == 0 && class.flags&pyInlineValues != 0:
		return 0, object.addr + class.basicSize
	}
	return dict, 0
}

// sharedKeys looks for the field ht_cached_keys, whose offset differs in each version. It follows
// the class's name, its slots and its qualified name.
func (py *interpreter) sharedKeys(class uint64) uint64 {
	const kindOffset, split = 10, 2
	size := int(min(py.Word(py.typeType+pyTypeBasicSize), maxHeapTypeSize))
	fields := py.record(class, size)
	for offset := pyTypeDictOffset; offset < size; offset += wordSize {
		if !py.is(fields.word(offset-3*wordSize), pyIsString) || !py.is(fields.word(offset-wordSize), pyIsString) {
			continue
		}
		if keys := fields.word(offset); py.Uint32(keys+kindOffset)&0xff == split {
			return keys
		}
	}
	return 0
}

// slotIn finds a name among a dictionary's keys. values is zero if each value is stored beside its key.
func (py *interpreter) slotIn(keys, values uint64, name string) (slot uint64, ok bool) {
	first, stride, count := py.keysOf(keys)
	if first == 0 || count > maxAttributes {
		return 0, false
	}
	for i := range count {
		key := first + i*stride
		switch {
		case !py.isText(py.Word(key), name):
			continue
		case values == 0:
			return key + wordSize, true
		case py.minor > 12:
			return values + wordSize + i*wordSize, true // after a header
		default:
			return values + i*wordSize, true
		}
	}
	return 0, true
}

// keysOf returns the address of the first key. The entries follow a header and a table of indices.
func (py *interpreter) keysOf(keys uint64) (first, stride, count uint64) {
	header := py.record(keys, 5*wordSize)
	if header == nil {
		return 0, 0, 0
	}
	if py.minor < 11 {
		size := header.word(wordSize)
		indexSize := uint64(1)
		if size > 0xff {
			indexSize = 2
		}
		return keys + 5*wordSize + size*indexSize + wordSize, 3 * wordSize, header.word(4 * wordSize)
	}
	const logIndexBytes, kind, withHashes = 9, 10, 0
	entries := keys + 4*wordSize + 1<<header[logIndexBytes]
	if header[kind] == withHashes {
		return entries + wordSize, 3 * wordSize, header.word(3 * wordSize)
	}
	return entries, 2 * wordSize, header.word(3 * wordSize)
}

// isText reports whether an object is that string, which is ASCII.
func (py *interpreter) isText(object uint64, text string) bool {
	characters := object + 5*wordSize
	if py.minor < 12 {
		characters += wordSize
	}
	return py.Word(object+pyObjectSize) == uint64(len(text)) && py.CString(characters, len(text)+1) == text
}
