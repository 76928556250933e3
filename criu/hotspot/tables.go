package hotspot

import "encoding/binary"

// Several times what libjvm has.
const maxTableEntries, maxEntrySize, maxCName = 1 << 14, 256, 256

// An entry is one row of a table. It returns the bytes of a column, and those that follow.
type entry func(column string) []byte

func (e entry) word(column string) uint64 { return binary.NativeEndian.Uint64(e(column)) }

func (e entry) uint32(column string) uint32 { return binary.NativeEndian.Uint32(e(column)) }

func (vm *VM) readTables(export func(string) uint64) {
	vm.fields, vm.sizes, vm.constants = map[string]uint64{}, map[string]uint64{}, map[string]uint64{}
	vm.eachEntry(export, "Struct", "TypeName", func(typeName string, e entry) {
		name := typeName + "::" + vm.process.CString(e.word("FieldName"), maxCName)
		if e.uint32("IsStatic") != 0 {
			vm.fields[name] = e.word("Address")
		} else {
			vm.fields[name] = e.word("Offset")
		}
	})
	vm.eachEntry(export, "Type", "TypeName", func(name string, e entry) { vm.sizes[name] = e.word("Size") })
	vm.eachEntry(export, "IntConstant", "Name", func(name string, e entry) { vm.constants[name] = uint64(e.uint32("Value")) })
	vm.eachEntry(export, "LongConstant", "Name", func(name string, e entry) { vm.constants[name] = e.word("Value") })
}

// eachEntry reads the table gHotSpotVM<kind>s, which ends at an entry with no name. Other exports give its columns.
func (vm *VM) eachEntry(export func(string) uint64, kind, nameColumn string, visit func(name string, e entry)) {
	exported := func(suffix string) uint64 {
		name := "gHotSpotVM" + kind + suffix
		addr := export(name)
		if addr == 0 {
			vm.unknownLayout("it lacks %s", name)
		}
		return vm.word(addr)
	}
	table := exported("s")
	stride := min(exported("EntryArrayStride"), maxEntrySize)
	columns := map[string]uint64{}
	for i := range uint64(maxTableEntries) {
		row := append(vm.read(table+i*stride, stride), make([]byte, wordSize)...)
		e := entry(func(column string) []byte {
			if _, known := columns[column]; !known {
				columns[column] = min(exported("Entry"+column+"Offset"), stride)
			}
			return row[columns[column]:]
		})
		name := e.word(nameColumn)
		if name == 0 {
			return
		}
		visit(vm.process.CString(name, maxCName), e)
	}
	vm.unknownLayout("a table has no end")
}

func (vm *VM) has(field string) bool {
	_, found := vm.fields[field]
	return found
}

// lookUp takes the names that one thing has had in different versions, the newest first.
func (vm *VM) lookUp(table map[string]uint64, names []string) uint64 {
	for _, name := range names {
		if value, found := table[name]; found {
			return value
		}
	}
	vm.unknownLayout("it lacks %s", names[0])
	return 0
}

func (vm *VM) offset(names ...string) uint64 { return vm.lookUp(vm.fields, names) }

func (vm *VM) static(names ...string) uint64 { return vm.lookUp(vm.fields, names) }

func (vm *VM) sizeOf(names ...string) uint64 { return vm.lookUp(vm.sizes, names) }

func (vm *VM) constant(names ...string) uint64 { return vm.lookUp(vm.constants, names) }

// follow reads the pointer in a field of the structure at addr.
func (vm *VM) follow(addr uint64, names ...string) uint64 { return vm.word(addr + vm.offset(names...)) }

// readFlags finds where each -XX option has its value.
func (vm *VM) readFlags() {
	first := vm.word(vm.static("JVMFlag::flags", "Flag::flags"))
	count := vm.word(vm.static("JVMFlag::numFlags", "Flag::numFlags"))
	size := vm.sizeOf("JVMFlag", "Flag")
	vm.flags = map[string]uint64{}
	for i := range min(count, maxTableEntries) {
		flag := first + i*size
		name := vm.process.CString(vm.follow(flag, "JVMFlag::_name", "Flag::_name"), maxCName)
		vm.flags[name] = vm.follow(flag, "JVMFlag::_addr", "Flag::_addr")
	}
}

// enabled is false for an option that this version does not have.
func (vm *VM) enabled(flag string) bool {
	addr := vm.flags[flag]
	return addr != 0 && vm.bool(addr)
}
