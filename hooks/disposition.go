package hooks

import (
	"encoding/binary"
	"fmt"

	"golang.org/x/sys/unix"
)

// disposition is what a signal would meet in a process, from worst to best.
type disposition int

const (
	// unhandled: the signal would kill the process or be dropped.
	unhandled disposition = iota
	// held: every thread blocks it on purpose, so it would stay pending until the process asks.
	held
	// handled: a handler, a signalfd or a call of sigwait would get it.
	handled
)

func signalBit(sig unix.Signal) uint64 { return 1 << (sig - 1) }

func (p process) disposition(sig unix.Signal) (disposition, error) {
	bit := signalBit(sig)
	caught, err := p.readMask("status", "SigCgt")
	if err != nil {
		return unhandled, err
	}
	if caught&bit != 0 {
		return handled, nil
	}

	threads, err := p.list("task")
	if err != nil {
		return unhandled, err
	}
	best := unhandled
	for _, thread := range threads {
		task := "task/" + thread
		blocked, err := p.readMask(task+"/status", "SigBlk")
		if err != nil {
			continue // The thread has just ended.
		}
		switch {
		case p.awaitedSignals(task)&bit != 0:
			best = handled
		case blocked&bit == 0:
			return unhandled, nil
		case blocked&signalBit(unix.SIGSEGV) == 0:
			// C libraries block everything, faults too, for a moment around fork. That does not count.
			best = max(best, held)
		}
	}
	if best != handled && p.hasSignalfd(bit) {
		best = handled
	}
	return best, nil
}

// awaitedSignals returns the set that a thread is in sigwait for. The kernel takes that set out of
// SigBlk for the length of the call, so the call's argument is the only place that shows it.
func (p process) awaitedSignals(task string) uint64 {
	call, err := p.read(task + "/syscall")
	if err != nil {
		return 0
	}
	var number, setAddress int64
	if _, err := fmt.Sscan(call, &number, &setAddress); err != nil || number != unix.SYS_RT_SIGTIMEDWAIT {
		return 0
	}
	memory, err := p.open("mem", unix.O_RDONLY)
	if err != nil {
		return 0
	}
	defer memory.Close()
	var set [8]byte
	if _, err := memory.ReadAt(set[:], setAddress); err != nil {
		return 0
	}
	return binary.NativeEndian.Uint64(set[:])
}

func (p process) hasSignalfd(bit uint64) bool {
	fds, _ := p.list("fdinfo")
	for _, fd := range fds {
		if mask, err := p.readMask("fdinfo/"+fd, "sigmask"); err == nil && mask&bit != 0 {
			return true
		}
	}
	return false
}
