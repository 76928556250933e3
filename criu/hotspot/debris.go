package hotspot

import "errors"

// G1 unloads classes as soon as it has marked. It overwrites their dead instances a little later, and before
// Java 20 not at all. Such debris has no size that can be read, or the size of a class that has taken its place.
// An array of bytes or numbers is never debris, because its class is never unloaded.

const firstScrubbingVersion = 20

var errDebris = errors.New("whose heap could not be read past the objects of unloaded classes (another try may succeed)")

// skipDebris returns the next object after one at addr that has no class. last is the object before that, or zero.
func (h *heap) skipDebris(last, addr uint64, s space) uint64 {
	from := addr
	if last != 0 && !h.looksLikeObject(addr) {
		// The last object may have been the debris, and its size wrong.
		if shape, _ := h.measure(last); shape != nil && !shape.primitive && !shape.wanted {
			from = last
		}
	}
	next := h.nextObject(from, s)
	if next < addr {
		h.stretches[len(h.stretches)-1].End = next
	}
	return next
}

func (h *heap) looksLikeObject(addr uint64) bool { return h.vm.format.hasMark(h.window.at(addr)) }

func (h *heap) nextObject(after uint64, s space) uint64 {
	step := h.vm.format.alignment
	for addr := after + step; addr < s.End && h.vm.err == nil; addr += step {
		h.searched++
		if h.searched > maxSearched {
			h.vm.fail(errDebris)
		}
		if !h.looksLikeObject(addr) {
			continue
		}
		if shape, size := h.measure(addr); shape != nil && size <= s.End-addr {
			return addr
		}
	}
	return s.End
}

// maxSearched bounds the places in debris that are tried for an object.
const maxSearched = 1 << 26

// hidesObject reports whether a wanted object seems to start inside another, whose size would then be wrong.
func (h *heap) hidesObject(addr, size uint64, outer *shape) bool {
	if outer.primitive || h.vm.Version >= firstScrubbingVersion {
		return false
	}
	format := &h.vm.format
	for inner := addr + 2*wordSize; inner < addr+size; inner += format.alignment {
		header := h.window.at(inner)
		if format.hasMark(header) && h.wantedClasses[format.classOf(header)] {
			return true
		}
	}
	return false
}
