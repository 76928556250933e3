package reseed

import (
	"bytes"
	"regexp"
	"slices"
)

// OpenSSL has a DRBG for the process, and two more for each thread. Each notes the PID that seeded it, and reseeds from
// its parent or the kernel when it finds another. So it is enough to change that note, the fork ID.
//
// A DRBG is known by its limits, which are consecutive words. Offsets are from the first.
const (
	drbgMaxRequest    = 1 << 16
	drbgStrength      = -8
	drbgMinEntropy    = 8
	drbgMaxPersonal   = 40
	drbgMaxAdditional = 48
	drbgUnlimited     = 1<<31 - 1

	drbgForkID       = -16
	drbgForkIDIn111  = -32
	drbgCipherIn111  = -36
	aes128CTR        = 904
	aes256CTR        = 906
	staleForkID      = 1<<32 - 1
	largestPID       = 1 << 22
	drbgHeaderLength = 160 // holds pointers to the DRBG's functions
)

// opensslLayoutKnown takes a version such as "3.0.15" or "1.1.1w".
func opensslLayoutKnown(release, patch string) bool {
	if release == "1.1" {
		return patch >= "1d" && patch < "2"
	}
	return slices.Contains([]string{"3.0", "3.1", "3.2", "3.3", "3.4", "3.5", "3.6", "4.0"}, release)
}

// findOpenSSL goes by what a module holds, as programs and wheels have copies of their own under any name.
func findOpenSSL(p *process) {
	var present bool
	var unversioned []*module
	for _, m := range p.modules {
		switch {
		case m.mentions(textOpenSSL, "OpenSSL NIST SP 800-90A DRBG"):
			present = true
			if !checkOpenSSLVersion(p, m) {
				unversioned = append(unversioned, m)
			}
		case isBoringSSL(m) || m.mentions(textLibreSSL, ""):
			continue // these have finders of their own
		case m.mentions(textOpenSSL, "OpenSSL FAQ"):
			p.unproven("OpenSSL before 1.1.1 (%s), whose layout is not known", m.name())
		case m.exports("RAND_bytes"):
			p.unproven("%s, a relative of OpenSSL whose layout is not known", m.name())
		}
	}
	if present {
		p.findWordsWhere([]uint64{drbgMaxRequest}, hasDRBGLimits, func(drbgs []match) { expireDRBGs(p, drbgs, unversioned) })
	}
}

// checkOpenSSLVersion reports whether the module tells its version.
func checkOpenSSLVersion(p *process, m *module) (tells bool) {
	// The date sets it apart from a message about some version.
	banner := regexp.MustCompile(`^OpenSSL (\d+\.\d+)\.(\d+[a-z]*)\S* .*\d [A-Z][a-z]{2} \d{4}`)
	for _, text := range m.texts[textOpenSSL] {
		line, _, _ := bytes.Cut(text.after, []byte{0})
		version := banner.FindStringSubmatch(string(line))
		if version == nil {
			continue
		}
		tells = true
		if !opensslLayoutKnown(version[1], version[2]) {
			p.unproven("OpenSSL %s.%s (%s), whose layout is not known", version[1], version[2], m.name())
		}
	}
	return tells
}

func hasDRBGLimits(word func(offset int) uint64) bool {
	strength := uint32(word(drbgStrength))
	if strength != 128 && strength != 192 && strength != 256 {
		return false
	}
	// Without a derivation function, the limits are the seed's length: that of the key and of one block.
	longest := word(drbgMaxPersonal)
	return longest == word(drbgMaxAdditional) && word(drbgMinEntropy) >= uint64(strength/8) &&
		(longest == drbgUnlimited || longest == uint64(strength/8+16))
}

// expireDRBGs skips a DRBG that has another PID, which will reseed anyway. To find no DRBG is right too,
// as OpenSSL makes them at the first draw. But that holds only for a known version, so a module
// that names no version must show its layout by a DRBG of its own.
func expireDRBGs(p *process, drbgs []match, unversioned []*module) {
	// One is enough, as others may be the remains of freed ones.
	understood := len(drbgs) == 0
	for _, drbg := range drbgs {
		header := p.record(drbg.addr-drbgHeaderLength, drbgHeaderLength)
		offset := drbgHeaderLength + drbgForkID
		if cipher := header.uint32(drbgHeaderLength + drbgCipherIn111); cipher >= aes128CTR && cipher <= aes256CTR {
			offset = drbgHeaderLength + drbgForkIDIn111
		}
		forkID := header.uint32(offset)
		understood = understood || forkID > 0 && forkID <= largestPID || forkID == staleForkID
		if forkID == p.PID {
			p.patch(fixed32(drbg.addr-drbgHeaderLength+uint64(offset), staleForkID))
		}
		if forkID == p.PID || forkID == p.Parent || forkID == staleForkID {
			isOwner := func(m *module) bool { return slices.ContainsFunc(header.words(), m.contains) }
			unversioned = slices.DeleteFunc(unversioned, isOwner)
		}
	}
	if !understood {
		p.unproven("OpenSSL, with a DRBG whose layout is not known")
	}
	for _, m := range unversioned {
		p.unproven("OpenSSL of an unknown version (%s)", m.name())
	}
}
