package reseed

import "math/bits"

// The states of NumPy's bit generators. hasHalf says that half of a 64-bit draw is kept for the next 32-bit one.
const (
	pcgHasHalf = 8  // after a pointer to the words
	pcgSize    = 32 // the state and the increment, of 128 bits each

	philoxKey      = 8 // a pointer
	philoxPosition = 16
	philoxHasHalf  = 56
	philoxKeySize  = 16
	philoxBuffered = 4

	sfcCounter = 24
	sfcHasHalf = 32
)

// sfcRestored is a count of draws that marks a state as written by a restore.
const sfcRestored = 1 << 63

// A bitGenerator is an object of one of those classes.
type bitGenerator struct {
	pyObject
	state uint64
	// sequence is nil if the program seeded it in another way.
	sequence *seedSequence
}

// reseedBitGenerator reports whether a clone gets a new state.
func (np *numpyState) reseedBitGenerator(g bitGenerator) bool {
	kind := numpyClass(g.root.name)
	switch {
	case kind == "BitGenerator":
		np.unproven("%s, a bit generator that is not NumPy's own", np.types[g.class].name)
		return false
	case g.state-g.addr < bitGeneratorSize || g.state-g.addr >= g.root.basicSize:
		np.unproven(unknownNumpy, kind)
		return false
	case g.sequence != nil && !g.sequence.unseeded:
		return false
	case kind == "MT19937":
		return np.reseedMT(g)
	case g.sequence == nil:
		return false
	case kind == "Philox":
		return np.reseedPhilox(g)
	case kind == "SFC64":
		return np.reseedSFC(g)
	}
	return np.reseedPCG(g)
}

func (np *numpyState) reseedMT(g bitGenerator) bool {
	fields := np.record(g.state, twisterSize+4)
	if fields == nil || fields.uint32(twisterSize) > twisterWords {
		np.unproven(unknownNumpy, "MT19937")
		return false
	}
	if !np.unseededMT(g, fields[:twisterSize]) {
		return false
	}
	np.unseeded.add(fields, markedState(twisterSize, g.state))
	np.skipRestoreMark(g.state + twisterSize)
	return true
}

// unseededMT goes by the state, as numpy.random.seed drops the SeedSequence whether it is given a seed or not.
func (np *numpyState) unseededMT(g bitGenerator, state []byte) bool {
	if g.sequence != nil && g.sequence.poolSize != poolWords {
		return true
	}
	if !isNoise(state) {
		return false // the program made it up
	}
	origin, ok := np.traceTwister(state, deepRewind)
	if ok && origin.seeding == seedingNotFound {
		np.unproven("a NumPy MT19937 whose state cannot be traced to a seed")
	}
	if origin.seeding == seedingBySequence {
		return np.unseededPool(origin.pool)
	}
	return origin.isFromClockOrRestore(np.life)
}

// ownField returns where a pointer in the state leads, if that is to size bytes in the same object.
func (np *numpyState) ownField(g bitGenerator, offset, size uint64) (uint64, bool) {
	addr := np.Word(g.state + offset)
	if addr < g.addr+bitGeneratorSize || addr > g.addr+g.root.basicSize-size {
		np.unproven(unknownNumpy, numpyClass(g.root.name))
		return 0, false
	}
	return addr, true
}

// reseedPCG goes by the increment, which never changes: the second four words of the first state, shifted by one bit.
func (np *numpyState) reseedPCG(g bitGenerator) bool {
	addr, ok := np.ownField(g, 0, pcgSize)
	if !ok {
		return false
	}
	words := np.record(addr, pcgSize)
	low := words.word(16)>>1 | words.word(24)<<63
	high := words.word(24) >> 1
	if !np.unseededPool(poolBehind(halves(high, low), poolWords), poolBehind(halves(high|1<<63, low), poolWords)) {
		return false
	}
	np.unseeded.add(words, random(pcgSize, addr).masked(nil, []byte{16: 1})) // the increment is odd
	np.clearFlag(g.state + pcgHasHalf)
	return true
}

func halves(first, second uint64) []uint32 {
	return []uint32{uint32(first), uint32(first >> 32), uint32(second), uint32(second >> 32)}
}

// reseedPhilox goes by the key, which never changes.
func (np *numpyState) reseedPhilox(g bitGenerator) bool {
	addr, ok := np.ownField(g, philoxKey, philoxKeySize)
	key := np.record(addr, philoxKeySize)
	if !ok || !np.unseededPool(poolBehind(key.uint32s(poolWords), 0)) {
		return false
	}
	np.unseeded.add(key, random(philoxKeySize, addr))
	np.patch(fixed32(g.state+philoxPosition, philoxBuffered))
	np.clearFlag(g.state + philoxHasHalf)
	return true
}

// reseedSFC runs the generator backwards, as far as its counter says.
func (np *numpyState) reseedSFC(g bitGenerator) bool {
	words := np.record(g.state, sfcHasHalf)
	if counter := words.word(sfcCounter); counter < sfcRestored {
		if counter > deepRewind*twisterWords {
			np.unproven("a NumPy SFC64 whose state cannot be traced to a seed")
			return false
		}
		if !np.spendRewinds(int(counter/twisterWords)) || !np.unseededPool(poolBehind(sfcSeed(words), 0)) {
			return false
		}
	}
	np.unseeded.add(words, random(sfcCounter, g.state))
	np.patch(fixed64(g.state+sfcCounter, sfcRestored))
	np.clearFlag(g.state + sfcHasHalf)
	return true
}

func sfcSeed(words record) []uint32 {
	a, b, c := words.word(0), words.word(8), words.word(16)
	ninth := inverse[uint64](9)
	for counter := words.word(sfcCounter); counter > 1; counter-- {
		oldB := a ^ a>>11
		oldB ^= oldB>>22 ^ oldB>>44
		oldC := b * ninth
		a, b, c = c-bits.RotateLeft64(oldC, 24)-oldB-(counter-1), oldB, oldC
	}
	return halves(a, b)
}
