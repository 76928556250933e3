package reseed

import "slices"

// A batch is random bytes that a module has drawn ahead of the IDs that they go into. It is known
// by the names of the module's variables, so a package that was minified shows only as a pool.
type batch struct {
	owner string
	// marks are variables that only this module has together.
	marks []string
	// variable holds the bytes, or leads to them.
	variable string
	renew    renewal
}

// A renewal reports whether a variable is what its module would have there. If it is, and is in use, a clone gets its own.
type renewal func(v *v8, scope v8Scope, variable v8Variable) bool

func batches() []batch {
	crypto := []string{"RandomBytesJob", "secureBuffer"}
	return []batch{
		{"crypto.randomUUID", crypto, "uuidData", refill(2 << 10)},
		{"crypto.randomInt", crypto, "randomCache", refill(6 << 10)},
		{"the package undici", []string{"bufIdx", "BUFFER_SIZE", "randomFillSync"}, "buffer", refill(8 << 10)},
		{"the package ws", []string{"randomPoolPointer"}, "randomPool", refill(8 << 10)},
		{"the package uuid", []string{"rnds8Pool", "poolPtr"}, "rnds8Pool", refill(256)},
		{"the package uuid", []string{"_nodeId", "_clockseq"}, "_nodeId", renewUUIDNodeArray},
		{"the package uuid", []string{"_state", "v1Bytes"}, "_state", refillProperty(uuidNodeSize, 1)}, // from version 11
		{"the package nanoid", []string{"poolOffset", "POOL_SIZE_MULTIPLIER"}, "pool", refillNanoid},
		{"the package nanoid", []string{"poolOffset", "poolNext", "charCodes", "pool"}, "poolOffset", drainNanoid},
		{"the package bson", []string{"PROCESS_UNIQUE"}, "PROCESS_UNIQUE", refill(bsonUniqueSize)},
		{"the package bson", []string{"ObjectId"}, "ObjectId", refillProperty(bsonUniqueSize, 0)}, // where the class has the bytes
	}
}

func findBatches(v *v8, refuse func(error)) {
	// Every Node.js has loaded the module buffer. To find it proves that the search works, even if there is no batch.
	bufferModule := []string{"FastBuffer", "poolOffset"}
	all := batches()
	names := bufferModule
	for _, b := range all {
		names = slices.Concat(names, b.marks, []string{b.variable})
	}
	wanted := func(locals *v8Locals) bool {
		return locals.hasAll(bufferModule) || slices.ContainsFunc(all, func(b batch) bool { return locals.hasAll(b.marks) })
	}
	v.findScopes(names, wanted, func(search *scopeSearch) {
		if search.overflowed() {
			refuse(errV8TooLarge)
			return
		}
		renewed := map[uint64]bool{}
		for _, b := range all {
			b.renewIn(v, search.found, renewed)
		}
		search.refusePoolsExcept(renewed)
		if v.exhausted() || !slices.ContainsFunc(search.found, func(s v8Scope) bool { return s.locals.hasAll(bufferModule) }) {
			refuse(errV8Layout)
		}
	})
}

// renewIn adds the address of each variable that it has handled to renewed.
func (b batch) renewIn(v *v8, scopes []v8Scope, renewed map[uint64]bool) {
	for _, scope := range scopes {
		if !scope.locals.hasAll(b.marks) {
			continue
		}
		// In a bundle, some variables of that name are those of other modules.
		known := false
		for _, variable := range v.variables(scope, b.variable) {
			if b.renew(v, scope, variable) {
				known = true
				renewed[variable.addr] = true
			}
		}
		if !known {
			v.unproven("the random bytes that %s keeps in Node.js, whose layout is not known", b.owner)
		}
	}
}

// refill replaces the bytes of a typed array. It leaves the position in them, which a thread may have been stopped with.
func refill(size uint64) renewal {
	return func(v *v8, _ v8Scope, variable v8Variable) bool {
		bytes, ok := v.bytesOf(variable.value)
		if !ok || bytes.Size() != size {
			return v.isOddball(variable.value)
		}
		if filled := slices.ContainsFunc(v.record(bytes.Start, int(size)), func(b byte) bool { return b != 0 }); filled {
			v.patch(random(int(size), bytes.Start))
		}
		return true
	}
}

// refillNanoid is for nanoid 3 to 5, whose pool has room for 128 IDs of the longest size so far.
func refillNanoid(v *v8, _ v8Scope, variable v8Variable) bool {
	const ids = 128
	bytes, ok := v.bytesOf(variable.value)
	if !ok || bytes.Size()%ids != 0 || bytes.Size() > maxSiteBytes || !isNoise(v.record(bytes.Start, int(bytes.Size()))) {
		return v.isOddball(variable.value)
	}
	v.patch(random(int(bytes.Size()), bytes.Start))
	return true
}

// drainNanoid is for nanoid 6. Its pool is a string, of which earlier IDs are slices, so the position moves to the end.
// Each alphabet has a closure. One whose variables do not fit together has been collected.
func drainNanoid(v *v8, scope v8Scope, offset v8Variable) bool {
	pool, ok := v.object(v.variables(scope, "pool")[0].value)
	if !ok || !v.isString(pool) || !v.is(v.variables(scope, "charCodes")[0].value, v.layout.typedArray) {
		return true
	}
	used := v8Integer(offset.value)
	if length := v.stringLength(pool); 0 < used && used < length {
		v.patch(fixed64(offset.addr, uint64(length)<<32))
	}
	return used >= 0
}

// The node ID of time-based UUIDs is six bytes. The first has a flag, and stays.
const uuidNodeSize = 6

// renewUUIDNodeArray is for uuid up to 10, where the node ID is an array of small integers.
func renewUUIDNodeArray(v *v8, _ v8Scope, variable v8Variable) bool {
	array, ok := v.objectOfType(variable.value, v.layout.array)
	if !ok {
		return v.isOddball(variable.value)
	}
	elements, ok := v.object(v.field(array, v8Elements))
	if !ok || v.length(elements) != uuidNodeSize {
		return false
	}
	for i := 1; i < uuidNodeSize; i++ {
		if v8Integer(v.word(elements.slot(i))) < 0 {
			return false
		}
		v.patch(random(wordSize, elements.slot(i)).masked(bytes64(0xff<<32), nil))
	}
	return true
}

// bsonUniqueSize is the part of an ObjectId that stands for its process.
const bsonUniqueSize = 5

// refillProperty replaces each typed array of that size among an object's properties, but for its first kept bytes.
func refillProperty(size, kept uint64) renewal {
	return func(v *v8, _ v8Scope, object v8Variable) bool {
		for _, value := range v.propertiesOf(object.value).words() {
			if bytes, ok := v.bytesOf(value); ok && bytes.Size() == size {
				v.patch(random(int(size-kept), bytes.Start+kept))
			}
		}
		return true
	}
}
