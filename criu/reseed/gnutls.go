package reseed

// GnuTLS gives each thread two generators side by side, at its first draw. Each is a ChaCha state, a count
// of bytes, a fork ID and the time of its seeding. Like OpenSSL's, it reseeds if the fork ID is not the present one.
const (
	gnutlsForkID = 72
	gnutlsTime   = 80
	gnutlsSize   = 88
)

func findGnuTLS(p *process) {
	modules := p.modulesExporting("gnutls_rnd")
	if len(modules) == 0 {
		return
	}
	for _, m := range modules {
		// This function came with 3.6, as did the generator above.
		if !m.exports("gnutls_decode_rs_value") {
			p.unproven("GnuTLS before 3.6 (%s), whose layout is not known", m.name())
			return
		}
	}
	p.findWordsWhere([]uint64{chachaFirstWord}, isGnuTLSPair, func(pairs []match) {
		for _, pair := range pairs {
			p.patch(fixed32(pair.addr+gnutlsForkID, staleForkID), fixed32(pair.addr+gnutlsSize+gnutlsForkID, staleForkID))
		}
	})
}

func isGnuTLSPair(word func(offset int) uint64) bool {
	const earliest, latest = 1 << 30, 1 << 33 // the years 2004 and 2242
	for _, start := range []int{0, gnutlsSize} {
		seeded := word(start + gnutlsTime)
		if word(start) != chachaFirstWord || word(start+wordSize) != chachaSecondWord || seeded < earliest || seeded > latest {
			return false
		}
	}
	return true
}
