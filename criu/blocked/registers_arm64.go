package blocked

import "golang.org/x/sys/unix"

// FreezeHidesCalls is set where [Waiters.Frozen] finds only what [Look] has.
const FreezeHidesCalls = true

// sysSelect is no call here.
const sysSelect = 1 << 32

func registersOf(r *unix.PtraceRegs) Registers {
	x := &r.Regs
	return Registers{
		ABI: ARM64(), PC: &r.Pc, SP: &r.Sp, Number: &x[8], Result: &x[0],
		Args: [6]*uint64{&x[0], &x[1], &x[2], &x[3], &x[4], &x[5]},
	}
}
