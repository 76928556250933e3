package hotspot

import (
	"sort"

	"github.com/rekindle-dev/rekindle/criu/image"
)

const (
	// maxObjects bounds those that are wanted.
	maxObjects = 1 << 20
	// stretchSize is how far a second look at an address has to walk.
	stretchSize = 8 << 10
	// walkWindow fits a core's cache.
	walkWindow      = 128 << 10
	recentShapeBits = 12
)

// A heap is walked from the start of each space, one object after the other. So bytes
// that only look like an object, such as those in an array, are never taken for one.
type heap struct {
	vm     *VM
	window window
	// wantedClasses is keyed by address.
	wantedClasses map[uint64]bool

	shapes       map[uint64]*shape
	recentShapes [1 << recentShapeBits]*shape

	// buffers are those that the walk has not passed yet.
	buffers []buffer
	// stretches are sorted. Each starts with an object, and has no gap.
	stretches []image.Range
	found     []Object
	// searched counts the places in debris that have been tried.
	searched uint64
}

// Objects walks the heap, and returns the instances of the classes that want accepts. Some of them may be garbage.
func (vm *VM) Objects(want func(*Class) bool) []Object {
	if vm.err != nil {
		return nil
	}
	h := &heap{vm: vm, window: newWindow(vm.process, walkWindow), wantedClasses: map[uint64]bool{}, shapes: map[uint64]*shape{}}
	for _, c := range vm.classes {
		if want(c) {
			h.wantedClasses[c.addr] = true
		}
	}
	vm.heap = h
	spaces := vm.spaces()
	h.buffers = vm.buffers()
	var addr uint64
	for _, s := range spaces {
		// A humongous object reaches into the regions that follow its own.
		addr = max(addr, s.Start)
		for addr < s.End && vm.err == nil {
			addr = h.advance(addr, s)
		}
	}
	h.window = newWindow(vm.process, stretchSize+maxHeaderSize)
	return h.found
}

// advance walks up to the next thread's buffer, or whatever else is in the way, and returns where to go on.
func (h *heap) advance(addr uint64, s space) uint64 {
	for len(h.buffers) > 0 && h.buffers[0].end <= addr {
		h.buffers = h.buffers[1:]
	}
	var next buffer
	limit := s.End
	if len(h.buffers) > 0 && h.buffers[0].start < s.End {
		next = h.buffers[0]
		limit = next.top
	}
	addr = h.walk(addr, limit, s)
	switch {
	case next.end != 0 && addr == next.top:
		return next.end
	case addr >= s.End:
		return addr
	case next.busy && next.start <= addr && addr < next.top:
		return next.end // the thread's newest object has no header yet
	case s.mayHaveDebris && next.end == 0: // a region with a buffer is young
		return h.skipDebris(addr, s)
	}
	h.vm.fail(errAllocating)
	return s.End
}

// walk stops at limit, or at what is not an object.
func (h *heap) walk(addr, limit uint64, s space) uint64 {
	stretch := addr
	for addr < limit {
		shape, size := h.measure(addr)
		if shape == nil {
			break
		}
		if size > limit-addr && !h.vm.isHumongous(addr, size, s) {
			break
		}
		if s.mayHaveDebris && h.isDebris(addr, size, shape, s) {
			break
		}
		if addr-stretch >= stretchSize {
			h.stretches = append(h.stretches, image.Range{Start: stretch, End: addr})
			stretch = addr
		}
		if shape.wanted && len(h.found) == maxObjects {
			h.vm.fail(errTooLarge)
			break
		}
		if shape.wanted {
			h.found = append(h.found, Object{Addr: addr, Class: shape.class, mayBeDebris: s.mayHaveDebris})
		}
		addr += size
	}
	if addr > stretch {
		h.stretches = append(h.stretches, image.Range{Start: stretch, End: addr})
	}
	return addr
}

// classAt returns nil unless the walk has found an object at exactly that address.
func (h *heap) classAt(addr uint64) *Class {
	i := sort.Search(len(h.stretches), func(i int) bool { return h.stretches[i].End > addr })
	if i == len(h.stretches) || !h.stretches[i].Contains(addr) {
		return nil
	}
	for at := h.stretches[i].Start; at <= addr; {
		shape, size := h.measure(at)
		if shape == nil {
			return nil
		}
		if at == addr {
			return shape.class
		}
		at += size
	}
	return nil
}
