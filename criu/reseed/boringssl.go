package reseed

import (
	"bytes"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// isBoringSSL is also true of its fork AWS-LC. Their error reports name the files of that folder.
func isBoringSSL(m *module) bool { return m.mentions(textBoringSSL, "") }

// findForkDetectors trips the flags that BoringSSL, AWS-LC and s2n-tls keep in a page that the kernel wipes on
// fork. They then reseed each thread's generator. Without such a page they have not drawn yet, or add
// fresh entropy to each draw.
//
// A library may keep a whole state in such memory, which is reported. A large area is data that only a child is meant to lose.
func findForkDetectors(p *process) {
	pageSize := uint64(os.Getpagesize())
	var flags []uint64
	for _, area := range p.Areas {
		if !area.Advised(unix.MADV_WIPEONFORK) {
			continue
		}
		// The kernel joins areas that lie side by side, so a flag may be in any of them.
		for _, dumped := range p.Dumped(area.Range) {
			for addr := dumped.Start; addr < dumped.End; addr += pageSize {
				used := len(bytes.TrimRight(p.record(addr, int(pageSize)), "\x00"))
				switch {
				case used == 1 && len(flags) < maxForkDetectors:
					flags = append(flags, addr)
				case used == 1 || used > 1 && area.Size() < leastWipedData:
					p.unproven(unknownWipedPage)
				}
			}
		}
	}
	if len(flags) > 0 {
		tripForkDetectors(p, flags)
	}
}

const (
	maxForkDetectors = 256
	leastWipedData   = 1 << 20
	unknownWipedPage = "a library that keeps state in memory marked MADV_WIPEONFORK, as generators do"
)

func tripForkDetectors(p *process, flags []uint64) {
	for _, m := range p.modules {
		if !m.exports("s2n_init") && !isBoringSSL(m) {
			continue
		}
		p.eachVariable(m, func(_, value uint64) {
			if at := slices.Index(flags, value); at >= 0 {
				p.patch(fixed32(value, 0))
				flags = slices.Delete(flags, at, at+1)
			}
		})
	}
	if len(flags) > 0 {
		p.unproven(unknownWipedPage)
	}
}
