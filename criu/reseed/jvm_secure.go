package reseed

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/binary"
	"math"
	"slices"

	"github.com/rekindle-dev/rekindle/criu/hotspot"
)

const (
	sha1Class     = "sun/security/provider/SecureRandom"
	nativeIOClass = "sun/security/provider/NativePRNG$RandomIO"
	drbgClass     = "sun/security/provider/AbstractDrbg"
	hashDRBGClass = "sun/security/provider/HashDrbg"
)

// maxSeedHashes is the work for tracing one algorithm's generators to their seeds, some tenths of a second.
const maxSeedHashes = 1 << 20

// reseedSecureRandoms covers the algorithms of the provider SUN.
func (j *jvm) reseedSecureRandoms() {
	for _, io := range j.instances(nativeIOClass) {
		j.fill(io.Get("nextBuffer"))
		j.reseedSHA1(io.Get("mixRandom"))
	}
	seeded := j.reseedSHA1s()
	seededDRBGs := j.reseedDRBGs()
	for _, o := range j.instances(secureRandomClass) {
		if !o.Bool("haveNextNextGaussian") {
			continue
		}
		spi := o.Get("secureRandomSpi")
		keeps := seeded[spi.Addr] || spi.Has("impl") && seededDRBGs[spi.Target("impl")]
		if !keeps {
			j.dropGaussian(o)
		}
	}
}

func (j *jvm) reseedSHA1(o hotspot.Object) {
	j.fill(o.Get("state"))
	j.fill(o.Get("remainder"))
}

// reseedSHA1s returns the addresses of the instances of SHA1PRNG that keep their sequence.
func (j *jvm) reseedSHA1s() map[uint64]bool {
	seeder := j.static(sha1Class+"$SeederHolder", "seeder")
	j.reseedSHA1(seeder)
	seeded := map[uint64]bool{}
	untraced := map[[sha1.Size]byte][]hotspot.Object{}
	for _, o := range j.instances(sha1Class) {
		state := o.Get("state")
		content := state.Bytes(sha1.Size)
		switch {
		case len(content) != sha1.Size || j.patched[state.Elements().Start]:
			continue
		case seeder.IsNull() || hasOnlyTakenSeed(o):
			seeded[o.Addr] = true
		default:
			key := [sha1.Size]byte(content)
			untraced[key] = append(untraced[key], o)
		}
	}
	if len(untraced) == 0 {
		return seeded
	}
	eachSHA1State(j.programSeeds().asBytes(), func(state [sha1.Size]byte) {
		for _, o := range untraced[state] {
			seeded[o.Addr] = true
		}
	})
	for _, o := range j.instances(sha1Class) {
		if !seeded[o.Addr] {
			j.reseedSHA1(o)
		}
	}
	return seeded
}

// hasOnlyTakenSeed reports whether a SHA1PRNG has not drawn yet, and has hashed a seed of another size than the seeder gives.
// The digest's buffer still has its last block, which ends with the input's length in bits.
func hasOnlyTakenSeed(o hotspot.Object) bool {
	digest := o.Get("digest")
	if o.Target("remainder") != 0 || !digest.Has("digestSpi") || !digest.Get("digestSpi").Has("buffer") {
		return false
	}
	block := digest.Get("digestSpi").Get("buffer").Bytes(sha1.BlockSize)
	return len(block) == sha1.BlockSize && binary.BigEndian.Uint64(block[sha1.BlockSize-8:]) != sha1.Size*8
}

// eachSHA1State runs SHA1PRNG forward from each seed, as it cannot be run backward.
func eachSHA1State(seeds [][]byte, visit func(state [sha1.Size]byte)) {
	for _, seed := range seeds {
		state := sha1.Sum(seed)
		for range maxSeedHashes / len(seeds) {
			visit(state)
			// The state grows by its hash and one, in a sum of signed bytes.
			carry := 1
			for i, b := range sha1.Sum(state[:]) {
				sum := int(int8(state[i])) + int(int8(b)) + carry
				state[i] = byte(sum)
				carry = sum >> 8
			}
		}
	}
}

// reseedDRBGs returns the addresses of those that keep their sequence.
func (j *jvm) reseedDRBGs() map[uint64]bool {
	// The seeder is a DRBG too, the only one with a source of entropy of its own.
	drbgs := j.instances(drbgClass)
	hasSeeder := slices.ContainsFunc(drbgs, func(o hotspot.Object) bool { return o.Target("es") != 0 })
	seeded := map[uint64]bool{}
	hashes := 0
	for _, o := range drbgs {
		if o.Target("v") == 0 {
			continue // it will be seeded at its first draw
		}
		if o.Target("es") == 0 && (!hasSeeder || j.tracesToSeed(o, &hashes)) {
			seeded[o.Addr] = true
			continue
		}
		j.fill(o.Get("v"))
		if o.Class.Name == hashDRBGClass {
			j.fill(o.Get("c"))
		} else {
			j.fill(o.Get("k"))
		}
		// A thread in the middle of a draw may replace both arrays. A counter that has overflowed makes the next draw reseed.
		j.add(fixed32(o.Place("reseedCounter", "I"), math.MaxInt32+1))
	}
	return seeded
}

// tracesToSeed knows the default, Hash_DRBG with SHA-256. Its constant C stays as the seed made it.
func (j *jvm) tracesToSeed(o hotspot.Object, hashes *int) bool {
	if o.Class.Name != hashDRBGClass || o.Int("outLen") != sha256.Size {
		return false
	}
	constant := o.Get("c").Bytes(drbgSeedSize)
	suffix := slices.Concat(o.Get("nonce").Bytes(maxSeedSize), o.Get("personalizationString").Bytes(maxSeedSize))
	least := int(min(o.Int("minLength"), maxSeedSize))
	if *hashes > maxSeedHashes {
		return false
	}
	for _, seed := range j.programSeeds().asBytes() {
		*hashes += 4
		padding := make([]byte, max(0, least-len(seed)))
		first := deriveDRBGSeed(seed, padding, suffix)
		if bytes.Equal(constant, deriveDRBGSeed([]byte{0}, first)) {
			return true
		}
	}
	return false
}

const drbgSeedSize = 440 / 8

// deriveDRBGSeed is Hash_df of NIST SP 800-90A.
func deriveDRBGSeed(inputs ...[]byte) []byte {
	var seed []byte
	for counter := byte(1); len(seed) < drbgSeedSize; counter++ {
		prefix := binary.BigEndian.AppendUint32([]byte{counter}, drbgSeedSize*8)
		sum := sha256.Sum256(append(prefix, slices.Concat(inputs...)...))
		seed = append(seed, sum[:]...)
	}
	return seed[:drbgSeedSize]
}
