package reseed

import (
	"bytes"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/criu"
)

// isBoringSSL is also true of its fork AWS-LC. Their error reports name the files of that folder.
func isBoringSSL(m *module) bool { return m.mentions(textBoringSSL, "") }

// findForkDetectors trips the flags that BoringSSL, AWS-LC and s2n-tls keep in a page that the kernel wipes on
// fork. They then reseed each thread's generator. Without such a page they have not drawn yet, or add
// fresh entropy to each draw.
//
// A library may keep a whole state in such memory, which is reported. A large area is data that only a child is meant to lose.
func findForkDetectors(p *process) {
	var flags []uint64
	for _, area := range p.Areas {
		if !area.Advised(unix.MADV_WIPEONFORK) {
			continue
		}
		found, onlyFlags := flagsIn(p, area.Range)
		if onlyFlags {
			flags = append(flags, found...)
		}
		if !onlyFlags && area.Size() < leastWipedData || len(flags) > maxForkDetectors {
			p.unproven(unknownWipedPage)
			return
		}
	}
	if len(flags) > 0 {
		tripForkDetectors(p, flags)
	}
}

// flagsIn returns the pages of which only the first byte is set. It reports false if another has more.
func flagsIn(p *process, r criu.Range) (flags []uint64, onlyFlags bool) {
	pageSize := uint64(os.Getpagesize())
	for _, dumped := range p.Dumped(r) {
		for addr := dumped.Start; addr < dumped.End && len(flags) <= maxForkDetectors; addr += pageSize {
			page := bytes.TrimRight(p.record(addr, int(pageSize)), "\x00")
			if len(page) > 1 {
				return nil, false
			}
			if len(page) == 1 {
				flags = append(flags, addr)
			}
		}
	}
	return flags, true
}

const (
	maxForkDetectors = 256
	leastWipedData   = 1 << 20
	unknownWipedPage = "a library that keeps state in memory marked MADV_WIPEONFORK, as generators do"
)

func tripForkDetectors(p *process, flags []uint64) {
	for _, m := range p.modules {
		if _, isS2N := m.export("s2n_init"); !isS2N && !isBoringSSL(m) {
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
