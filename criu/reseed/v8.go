package reseed

import (
	"errors"
	"fmt"
	"slices"

	"github.com/rekindle-dev/rekindle/criu/image"
)

// v8 is the JavaScript engine of one process.
//
// V8 does not clear what it has collected, nor the pages of a worker that has ended. So all that
// is patched is reached from a thread: its isolate, that one's native contexts, and what belongs to those.
type v8 struct {
	*process
	module  *module
	layout  v8Layout
	threads []image.Thread

	isolates []uint64
	// nativeContexts are the realms: one for each isolate, and those of the vm module.
	nativeContexts []v8Object

	work  int
	pages [v8CachedPages]v8Page
}

// v8Layout is what V8 tells debuggers of itself.
type v8Layout struct {
	// Instance types
	mapType, oddball, byteArray, doubleArray, scopeInfo, typedArray, arrayBuffer uint32
	propertyArray, array, firstContext, lastContext                              uint32
	// contextCell is zero before V8 14.
	contextCell uint32
	// Offsets
	viewLength, viewData, bufferLength, bufferData uint32
	// Indexes of a ScopeInfo's words
	localCount, firstLocal uint32
}

var (
	errV8Layout   = errors.New("whose layout is not known")
	errV8TooLarge = errors.New("which has too many workers, contexts or variables to search")
)

func (v *v8) open() (err error) {
	v.layout, err = readV8Layout(v.module)
	if err != nil {
		return err
	}
	v.threads, err = v.Threads()
	if err != nil {
		return fmt.Errorf("whose threads cannot be read (%w)", err)
	}
	if err := v.findIsolates(); err != nil {
		return err
	}
	return v.findNativeContexts()
}

func readV8Layout(m *module) (v8Layout, error) {
	missing := false
	constant := func(name string) uint32 {
		addr := m.export("v8dbg_" + name).Start
		missing = missing || addr == 0
		return m.process.Uint32(addr)
	}
	layout := v8Layout{
		mapType:       constant("type_Map__MAP_TYPE"),
		oddball:       constant("type_Oddball__ODDBALL_TYPE"),
		byteArray:     constant("type_ByteArray__BYTE_ARRAY_TYPE"),
		doubleArray:   constant("type_FixedDoubleArray__FIXED_DOUBLE_ARRAY_TYPE"),
		scopeInfo:     constant("type_ScopeInfo__SCOPE_INFO_TYPE"),
		typedArray:    constant("type_JSTypedArray__JS_TYPED_ARRAY_TYPE"),
		arrayBuffer:   constant("type_JSArrayBuffer__JS_ARRAY_BUFFER_TYPE"),
		propertyArray: constant("type_PropertyArray__PROPERTY_ARRAY_TYPE"),
		array:         constant("type_JSArray__JS_ARRAY_TYPE"),
		firstContext:  constant("FirstContextType"),
		lastContext:   constant("LastContextType"),
		viewLength:    constant("class_JSArrayBufferView__byte_length__size_t"),
		viewData:      constant("class_JSTypedArray__external_pointer__uintptr_t"),
		bufferLength:  constant("class_JSArrayBuffer__byte_length__size_t"),
		bufferData:    constant("class_JSArrayBuffer__backing_store__uintptr_t"),
		localCount:    constant("scopeinfo_idx_ncontextlocals"),
		firstLocal:    constant("scopeinfo_idx_first_vars"),
	}
	taggedSize := constant("TaggedSize")
	if missing {
		return v8Layout{}, errors.New("which does not export V8's constants for debuggers")
	}
	if taggedSize != wordSize {
		return v8Layout{}, errors.New("which is built with compressed pointers")
	}
	layout.contextCell = constant("type_ContextCell__CONTEXT_CELL_TYPE")
	return layout, nil
}

// findIsolates reads the thread-local variable that holds a thread's isolate. The main thread shows where that is.
func (v *v8) findIsolates() error {
	// The C library keeps such variables on either side of the thread pointer.
	const reach = 8 << 10
	main := slices.IndexFunc(v.threads, func(t image.Thread) bool { return t.TID == v.PID })
	if main < 0 {
		return errV8Layout
	}
	for offset := int64(-reach); offset < reach; offset += wordSize {
		if !v.isIsolate(v.word(v.threads[main].TLS + uint64(offset))) {
			continue
		}
		for _, t := range v.threads {
			isolate := v.word(t.TLS + uint64(offset))
			if v.isIsolate(isolate) && !slices.Contains(v.isolates, isolate) {
				v.isolates = append(v.isolates, isolate)
			}
		}
	}
	if len(v.isolates) == 0 {
		return errV8Layout
	}
	return nil
}

// isolateSize is somewhat more than that of any known version.
const isolateSize = 80 << 10

// isIsolate wants the start of an isolate: no base for compressed pointers, a stack guard
// that points back, and soon after them the roots, of which the first are maps.
func (v *v8) isIsolate(addr uint64) bool {
	const firstRoots = 1 << 10
	if addr == 0 || v.word(addr+wordSize) != addr || v.word(addr) != 0 {
		return false
	}
	return slices.ContainsFunc(v.record(addr, firstRoots).words(), func(root uint64) bool { return v.is(root, v.layout.mapType) })
}

func (v *v8) isolateWords(addr uint64) []uint64 {
	content := v.record(addr, isolateSize)
	if content == nil {
		area, _ := v.AreaAt(addr)
		content = v.record(addr, int(min(isolateSize, area.End-addr)))
	}
	return content.words()
}

// findNativeContexts follows the list that each isolate keeps of them, whose link is a context's last slot.
func (v *v8) findNativeContexts() error {
	seen := map[v8Object]bool{}
	for _, isolate := range v.isolates {
		for _, word := range v.isolateWords(isolate) {
			context, ok := v.nativeContext(word)
			for ok && !seen[context] {
				seen[context] = true
				v.nativeContexts = append(v.nativeContexts, context)
				context, ok = v.nativeContext(v.word(context.slot(v.length(context) - 1)))
			}
		}
	}
	if len(v.nativeContexts) == 0 {
		return errV8Layout
	}
	return nil
}

// nativeContext accepts a context that is its own map's native context.
func (v *v8) nativeContext(value uint64) (v8Object, bool) {
	const mapNativeContext = 32
	context, ok := v.object(value)
	if !ok || !v.isContextType(v.typeOf(context)) {
		return 0, false
	}
	owner, ok := v.object(v.field(v.mapOf(context), mapNativeContext))
	return context, ok && owner == context
}

func (v *v8) isContextType(instanceType uint32) bool {
	return v.layout.firstContext <= instanceType && instanceType <= v.layout.lastContext
}
