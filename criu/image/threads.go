package image

import (
	"fmt"

	core "github.com/checkpoint-restore/go-criu/v8/crit/images/criu-core"
)

// A Thread is as the freeze found it.
type Thread struct {
	TID uint32
	// TLS is the thread pointer: FS's base on amd64, TPIDR_EL0 on arm64.
	TLS    uint64
	PC, SP uint64
	// Registers are in DWARF's order: RAX, RDX, RCX, RBX, RSI, RDI, RBP, RSP and R8 to R15, or X0 to X30.
	Registers []uint64
}

// Threads reads the threads' registers.
func (p *Process) Threads() ([]Thread, error) {
	var threads []Thread
	for _, tid := range p.ThreadIDs {
		entry, err := ReadSingle(p.dump.CorePath(tid), &core.CoreEntry{})
		if err != nil {
			return nil, err
		}
		switch {
		case entry.GetThreadInfo() != nil:
			r := entry.GetThreadInfo().GetGpregs()
			threads = append(threads, Thread{TID: tid, TLS: r.GetFsBase(), PC: r.GetIp(), SP: r.GetSp(), Registers: []uint64{
				r.GetAx(), r.GetDx(), r.GetCx(), r.GetBx(), r.GetSi(), r.GetDi(), r.GetBp(), r.GetSp(),
				r.GetR8(), r.GetR9(), r.GetR10(), r.GetR11(), r.GetR12(), r.GetR13(), r.GetR14(), r.GetR15(),
			}})
		case entry.GetTiAarch64() != nil:
			info := entry.GetTiAarch64()
			r := info.GetGpregs()
			threads = append(threads, Thread{TID: tid, TLS: info.GetTls(), PC: r.GetPc(), SP: r.GetSp(), Registers: r.GetRegs()})
		default:
			return nil, fmt.Errorf("thread %d is of the architecture %s, whose registers are not known", tid, entry.GetMtype())
		}
	}
	return threads, nil
}
