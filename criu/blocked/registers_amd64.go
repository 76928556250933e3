package blocked

import "golang.org/x/sys/unix"

// FreezeHidesCalls is set where [Waiters.Frozen] finds only what [Look] has.
const FreezeHidesCalls = false

// sysSelect is the call that has its timeout in microseconds.
const sysSelect = unix.SYS_SELECT

func registersOf(r *unix.PtraceRegs) Registers {
	return Registers{
		ABI: AMD64(), PC: &r.Rip, SP: &r.Rsp, Number: &r.Orig_rax, Result: &r.Rax,
		Args: [6]*uint64{&r.Rdi, &r.Rsi, &r.Rdx, &r.R10, &r.R8, &r.R9},
	}
}
