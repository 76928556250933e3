package tracee

import (
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"
)

// rseq is the kernel's struct ptrace_rseq_configuration.
type rseq struct {
	area                  uint64
	size, signature, _, _ uint32
}

// rseq has no area if the thread has not registered one. A kernel that does not tell has CRIU refuse a thread that has.
func (t *Thread) rseq() (r rseq) {
	_ = t.exchange(unix.PTRACE_GET_RSEQ_CONFIGURATION, unsafe.Sizeof(r), unsafe.Pointer(&r))
	return r
}

// abortSequence does what the kernel owes a thread that was stopped in a restartable sequence, and would forget after a call.
func (t *Thread) abortSequence(regs *unix.PtraceRegs) {
	var area struct{ _, sequence uint64 }
	var sequence struct{ _, start, length, abort uint64 }
	if load(t, t.rseq().area, &area) && load(t, area.sequence, &sequence) && regs.PC()-sequence.start < sequence.length {
		regs.SetPC(sequence.abort)
	}
}

func load[T any](t *Thread, addr uint64, into *T) bool {
	return addr != 0 && t.Read(addr, unsafe.Slice((*byte)(unsafe.Pointer(into)), unsafe.Sizeof(*into))) == nil
}

// WithoutRseq keeps the kernel from writing the thread's CPU into its memory while use runs.
func (t *Thread) WithoutRseq(use func() error) error {
	const unregister = 1
	r := t.rseq()
	if r.area == 0 {
		return use()
	}
	if _, err := t.Call(unix.SYS_RSEQ, r.area, uint64(r.size), unregister, uint64(r.signature)); err != nil {
		return fmt.Errorf("unregister rseq: %w", err)
	}
	if err := use(); err != nil {
		return err
	}
	_, err := t.Call(unix.SYS_RSEQ, r.area, uint64(r.size), 0, uint64(r.signature))
	return err
}

// RseqArea returns the memory that the kernel writes to whenever the thread has made a call. It may be empty.
func (t *Thread) RseqArea() (start, end uint64) {
	r := t.rseq()
	return r.area, r.area + uint64(r.size)
}
