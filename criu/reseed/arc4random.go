package reseed

import "os"

// A ChaCha state starts with "expand 32-byte k".
const chachaFirstWord, chachaSecondWord = 0x3320646e61707865, 0x6b20657479622d32

// findArc4random finds OpenBSD's arc4random, of which libbsd, LibreSSL and OpenSSH have copies. glibc's asks the kernel.
//
// It has two variables side by side, each pointing to a page of its own. One has a ChaCha state and a batch of
// bytes. The other has what is left of that batch, and the bytes until the next reseeding: both are set to zero.
func findArc4random(p *process) {
	for _, m := range p.modules {
		if m.exports("arc4random_stir") || m.mentions(textLibreSSL, "") || m.imports("getentropy") {
			resetArc4random(p, m)
		}
	}
}

func resetArc4random(p *process, m *module) {
	const batchSize, mostUntilReseed = 1 << 10, 1 << 22
	pageSize := uint64(os.Getpagesize())
	p.eachVariable(m, func(addr, state uint64) {
		if state == 0 || state%pageSize != 0 || !p.writable(state) {
			return
		}
		if p.Word(state) != chachaFirstWord || p.Word(state+wordSize) != chachaSecondWord {
			return
		}
		for _, counters := range []uint64{p.Word(addr - wordSize), p.Word(addr + wordSize)} {
			if counters%pageSize != 0 || !p.writable(counters) {
				continue
			}
			if p.Word(counters) <= batchSize && p.Word(counters+wordSize) <= mostUntilReseed && p.Word(counters+2*wordSize) == 0 {
				p.patch(fixed(counters, make([]byte, 2*wordSize)))
				return
			}
		}
		p.unproven("the arc4random of %s, whose layout is not known", m.name())
	})
}
