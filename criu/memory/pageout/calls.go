package pageout

import (
	"encoding/binary"
	"math"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/criu/image"
	"github.com/rekindle-dev/rekindle/criu/task"
	"github.com/rekindle-dev/rekindle/criu/tracee"
)

// Most calls fault on a missing page as the program itself does. The others wait until the pages that they concern are back.

// wholeCalls copy or end all of a process's memory, or reach it in a way that cannot wait for a page.
// A thread's exit writes to its memory so.
var wholeCalls = append([]uint64{
	unix.SYS_EXECVE, unix.SYS_EXECVEAT, unix.SYS_EXIT, unix.SYS_EXIT_GROUP, unix.SYS_PROCESS_MADVISE, unix.SYS_SHMAT,
	unix.SYS_REMAP_FILE_PAGES, unix.SYS_USERFAULTFD, unix.SYS_IO_URING_SETUP, unix.SYS_IO_SETUP, unix.SYS_MLOCKALL,
	unix.SYS_PTRACE, unix.SYS_MSEAL,
}, forkCalls...)

// lastKnownCall is the highest that has been checked for what it does to memory.
const lastKnownCall = unix.SYS_MSEAL

// needs returns the ranges that must be back before a call, or reports that all must. reach is called before memory is read.
func (p *process) needs(tid int, call task.Entry, reach func(start, end uint64)) (ranges []image.Range, all bool) {
	args := call.Args
	if call.Arch != tracee.Arch || call.Number > lastKnownCall || slices.Contains(wholeCalls, call.Number) {
		return nil, true
	}
	switch call.Number {
	case unix.SYS_CLONE:
		return nil, !makesTracedThread(args[0])
	case unix.SYS_CLONE3:
		flags := make([]byte, 8)
		reach(args[0], args[0]+uint64(len(flags)))
		_, err := unix.PtracePeekData(tid, uintptr(args[0]), flags)
		return nil, err != nil || !makesTracedThread(binary.NativeEndian.Uint64(flags))
	case unix.SYS_FUTEX:
		// All but the plain waits and wakes fail where a word's page is missing.
		const command = 0x7f
		if plain := []uint64{0, 1, 9, 10}; !slices.Contains(plain, args[1]&command) {
			reach(args[0], args[0]+1)
			reach(args[4], args[4]+1)
		}
	case unix.SYS_MUNMAP, unix.SYS_MADVISE, unix.SYS_MINCORE, unix.SYS_MBIND:
		return []image.Range{span(args[0], args[1])}, false
	case unix.SYS_MMAP:
		if args[3]&unix.MAP_FIXED != 0 {
			return []image.Range{span(args[0], args[1])}, false
		}
	case unix.SYS_MREMAP:
		if args[3]&unix.MREMAP_FIXED != 0 {
			ranges = append(ranges, span(args[4], args[2]))
		}
		return append(ranges, span(args[0], args[1])), false
	case unix.SYS_BRK:
		if args[0] != 0 && args[0] < p.heapEnd {
			return []image.Range{{Start: args[0], End: p.heapEnd}}, false
		}
	}
	return nil, false
}

func makesTracedThread(flags uint64) bool {
	const exitSignal = 0xff
	return flags&(unix.CLONE_THREAD|unix.CLONE_VFORK|unix.CLONE_UNTRACED|exitSignal) == unix.CLONE_THREAD
}

// span drops the tag that an address may have in its top byte.
func span(addr, length uint64) image.Range {
	addr &= 1<<56 - 1
	return image.Range{Start: addr, End: addr + min(length, math.MaxInt64)}
}
