package task

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// SyscallStop is the signal of a stop at either end of a system call, under PTRACE_O_TRACESYSGOOD.
const SyscallStop = unix.SIGTRAP | 0x80

// IsEventStop reports whether a seized thread has stopped for PTRACE_INTERRUPT, or with its process.
func IsEventStop(status unix.WaitStatus) bool { return status>>16 == unix.PTRACE_EVENT_STOP }

// Ptrace makes a request whose data is a number, such as options or a signal.
func Ptrace(request, hostID int, data uintptr) error {
	if _, _, errno := unix.Syscall6(unix.SYS_PTRACE, uintptr(request), uintptr(hostID), 0, data, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

// An Entry is the kernel's struct ptrace_syscall_info, for a call that is being entered.
type Entry struct {
	op     uint8
	_      [3]uint8
	Arch   uint32
	PC, _  uint64
	Number uint64
	Args   [6]uint64
}

// Entering returns the call of a thread in a [SyscallStop]. It reports false if the thread is leaving that.
func Entering(hostID int) (call Entry, enters bool, err error) {
	_, _, errno := unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_GET_SYSCALL_INFO, uintptr(hostID),
		unsafe.Sizeof(call), uintptr(unsafe.Pointer(&call)), 0, 0)
	if errno != 0 {
		return call, false, errno
	}
	return call, call.op == unix.PTRACE_SYSCALL_INFO_ENTRY, nil
}

// SignalMask reads or sets that of a stopped thread.
func SignalMask(request uintptr, hostID int, mask *uint64) error {
	_, _, errno := unix.Syscall6(unix.SYS_PTRACE, request, uintptr(hostID),
		unsafe.Sizeof(*mask), uintptr(unsafe.Pointer(mask)), 0, 0)
	if errno != 0 {
		return errno
	}
	return nil
}

// AwaitEnd returns once a thread of the caller's has ended. A tracer's end lets go of all threads, stopped or not.
func AwaitEnd(tracer int) {
	for unix.Tgkill(unix.Getpid(), tracer, 0) == nil {
		Nap()
	}
}

// Nap avoids the runtime's timers, which would make a millisecond of it.
func Nap() { _ = unix.Nanosleep(&unix.Timespec{Nsec: 50_000}, nil) }
