package tracee

import (
	"errors"
	"fmt"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/criu/task"
)

// A Thread is stopped. Its Resume and Blocked may be changed.
type Thread struct {
	task.Thread
	Parked

	tree    *Tree
	scratch scratch
	// runaway, if set, kills it.
	runaway *time.Timer
}

// The calls that a thread is made to run are none of the application's, so its filter has no say. Nor may it outlive its tracer.
const options = unix.PTRACE_O_TRACESYSGOOD | unix.PTRACE_O_SUSPEND_SECCOMP | unix.PTRACE_O_EXITKILL

var errKilled = errors.New("the process was killed")

func (t *Thread) seize() error {
	if err := task.Ptrace(unix.PTRACE_SEIZE, t.HostID, options); err != nil {
		return err
	}
	t.tree.traced[t.HostID] = true
	if err := unix.PtraceInterrupt(t.HostID); err != nil {
		return err
	}
	if err := t.await(unix.PTRACE_CONT, task.IsEventStop); err != nil {
		return err
	}
	var now unix.PtraceRegs
	if err := unix.PtraceGetRegs(t.HostID, &now); err != nil {
		return err
	}
	if now.PC() != t.Gadget && now.PC() != t.Gadget+uint64(len(Instruction)) {
		return errors.New("it did not wait where it was parked")
	}
	return nil
}

func isSyscallStop(status unix.WaitStatus) bool { return status.StopSignal() == task.SyscallStop }

// await waits for a kind of stop, and goes on from others with resume.
// A process that was stopped in the source is sent SIGSTOP by CRIU, and must get it.
func (t *Thread) await(resume int, wanted func(unix.WaitStatus) bool) error {
	for {
		hostID, status, err := t.tree.next()
		var signal unix.Signal
		switch {
		case err != nil:
			return err
		case hostID != t.HostID || !status.Stopped():
			return errKilled
		case wanted(status):
			return nil
		case task.IsEventStop(status):
		case status.StopSignal() == unix.SIGSTOP:
			signal = unix.SIGSTOP
		default:
			return fmt.Errorf("it got the signal %s", unix.SignalName(status.StopSignal()))
		}
		if err := task.Ptrace(resume, t.HostID, uintptr(signal)); err != nil {
			return err
		}
	}
}

// Call makes the thread run a system call, with its own credentials. If the call fails, the error is a [unix.Errno].
func (t *Thread) Call(number uintptr, args ...uint64) (uint64, error) {
	if t.runaway != nil {
		t.runaway.Reset(longestCall)
	}
	call := Registers{PC: t.Gadget, Number: uint64(number)}
	copy(call.Args[:], args)
	if err := t.setRegisters(call); err != nil {
		return 0, err
	}
	if err := t.step(); err != nil {
		return 0, err
	}
	if err := t.checkEntry(call); err != nil {
		return 0, err
	}
	if err := t.step(); err != nil {
		return 0, err
	}
	var after unix.PtraceRegs
	if err := unix.PtraceGetRegs(t.HostID, &after); err != nil {
		return 0, err
	}
	const maxErrno = 4095
	result := resultIn(&after)
	if -result <= maxErrno && result != 0 {
		return 0, unix.Errno(-result)
	}
	return result, nil
}

// step runs the thread into a call, or out of it.
func (t *Thread) step() error {
	if err := unix.PtraceSyscall(t.HostID, 0); err != nil {
		return err
	}
	return t.await(unix.PTRACE_SYSCALL, isSyscallStop)
}

// checkEntry kills a process that makes another call than it was told to. The gadget is the pod's own code, which
// another thread can rewrite, and no seccomp filter holds here. The kernel does not run a killed thread's call.
func (t *Thread) checkEntry(call Registers) error {
	got, _, err := task.Entering(t.HostID)
	if err != nil {
		return err
	}
	if got.Arch == Arch && got.PC == call.PC+uint64(len(Instruction)) && got.Number == call.Number && got.Args == call.Args {
		return nil
	}
	_ = unix.Kill(t.HostID, unix.SIGKILL) // it may have been killed already
	return errors.New("the process was killed, because it made another system call than it was told to")
}

func (t *Thread) setRegisters(r Registers) error {
	var all unix.PtraceRegs
	if err := unix.PtraceGetRegs(t.HostID, &all); err != nil {
		return err
	}
	r.copyTo(&all)
	return unix.PtraceSetRegs(t.HostID, &all)
}

func (t *Thread) unpark() error {
	if err := t.freeScratch(); err != nil {
		return err
	}
	if err := t.setRegisters(t.Resume); err != nil {
		return err
	}
	return t.signalMask(unix.PTRACE_SETSIGMASK, &t.Blocked)
}

func (t *Thread) signalMask(request uintptr, mask *uint64) error {
	return task.SignalMask(request, t.HostID, mask)
}

// exchange makes a request that takes a number and a buffer.
func (t *Thread) exchange(request, number uintptr, buffer unsafe.Pointer) error {
	if _, _, errno := unix.Syscall6(unix.SYS_PTRACE, request, uintptr(t.HostID), number, uintptr(buffer), 0, 0); errno != 0 {
		return errno
	}
	return nil
}

// XSave returns the thread's XSAVE area, on amd64.
func (t *Thread) XSave() ([]byte, error) {
	const room = 32 << 10
	return t.moveXSave(unix.PTRACE_GETREGSET, make([]byte, room))
}

// SetXSave puts back what [Thread.XSave] has returned.
func (t *Thread) SetXSave(area []byte) error {
	_, err := t.moveXSave(unix.PTRACE_SETREGSET, area)
	return err
}

func (t *Thread) moveXSave(request uintptr, area []byte) ([]byte, error) {
	vector := unix.Iovec{Base: &area[0], Len: uint64(len(area))}
	err := t.exchange(request, unix.NT_X86_XSTATE, unsafe.Pointer(&vector))
	return area[:vector.Len], err
}
