package hotspot

import (
	"cmp"
	"slices"
)

const maxThreads = 1 << 16

// A buffer is a thread's TLAB, from which it allocates. From top to end it holds whatever was there before.
type buffer struct {
	start, top, end uint64
	// busy means that the thread may have moved top, and not yet written the object's header.
	busy bool
}

// threads returns the address of each JavaThread.
func (vm *VM) threads() []uint64 {
	var threads []uint64
	if vm.has("Threads::_thread_list") {
		thread := vm.word(vm.static("Threads::_thread_list"))
		for thread != 0 && len(threads) <= maxThreads {
			threads = append(threads, thread)
			thread = vm.follow(thread, "JavaThread::_next")
		}
	} else {
		list := vm.word(vm.static("ThreadsSMRSupport::_java_thread_list"))
		first := vm.follow(list, "ThreadsList::_threads")
		for i := range min(vm.uint32(list+vm.offset("ThreadsList::_length")), maxThreads+1) {
			threads = append(threads, vm.word(first+i*wordSize))
		}
	}
	if len(threads) > maxThreads {
		vm.fail(errTooLarge)
	}
	return threads
}

func (vm *VM) isIn(thread uint64, state string) bool {
	return vm.uint32(thread+vm.offset("JavaThread::_thread_state")) == vm.constant(state)
}

// RunningThreads returns the kernel's IDs of the threads that the freeze stopped in the middle of Java code.
func (vm *VM) RunningThreads() []uint32 {
	var ids []uint32
	for _, thread := range vm.threads() {
		if vm.isIn(thread, "_thread_in_Java") {
			native := vm.follow(thread, "Thread::_osthread", "JavaThread::_osthread")
			ids = append(ids, uint32(vm.uint32(native+vm.offset("OSThread::_thread_id"))))
		}
	}
	return ids
}

// buffers are sorted.
func (vm *VM) buffers() []buffer {
	reserve := vm.bufferReserve()
	var buffers []buffer
	for _, thread := range vm.threads() {
		tlab := thread + vm.offset("Thread::_tlab")
		b := buffer{
			start: vm.follow(tlab, "ThreadLocalAllocBuffer::_start"),
			top:   vm.follow(tlab, "ThreadLocalAllocBuffer::_top"),
			end:   vm.bufferEnd(tlab),
			busy:  vm.isIn(thread, "_thread_in_Java") || vm.isIn(thread, "_thread_in_vm"),
		}
		if b.start == 0 || b.top == 0 || b.end == 0 {
			continue
		}
		if b.start > b.top || b.top > b.end {
			vm.fail(errAllocating)
		}
		b.end += reserve
		buffers = append(buffers, b)
	}
	slices.SortFunc(buffers, func(a, b buffer) int { return cmp.Compare(a.start, b.start) })
	return buffers
}

// bufferEnd allows for a heap profiler, which lowers _end to be called early. The tables skip the word with the true end.
func (vm *VM) bufferEnd(tlab uint64) uint64 {
	end := vm.offset("ThreadLocalAllocBuffer::_end")
	if vm.offset("ThreadLocalAllocBuffer::_desired_size") == end+2*wordSize {
		return vm.word(tlab + end + wordSize)
	}
	return vm.word(tlab + end)
}

// bufferReserve is what each buffer keeps back beyond its end, for prefetching and for a filler's header.
func (vm *VM) bufferReserve() uint64 {
	prefetch := vm.static(
		"ThreadLocalAllocBuffer::_reserve_for_allocation_prefetch", "Abstract_VM_Version::_reserve_for_allocation_prefetch",
	)
	filler := vm.format.lengthOffset + 4
	if vm.has("CollectedHeap::_lab_alignment_reserve") {
		filler = vm.word(vm.static("CollectedHeap::_lab_alignment_reserve")) * wordSize
	}
	return alignUp(max(vm.uint32(prefetch)*wordSize, filler), vm.format.alignment)
}
