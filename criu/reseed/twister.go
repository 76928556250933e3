package reseed

import "slices"

// The Mersenne Twister, MT19937, is the generator of Python, Ruby, PyTorch and NumPy's older interface.
// None of them notes who seeded it. But each step can be undone, and each way of seeding leaves a pattern.
const (
	twisterWords = 624
	twisterSize  = 4 * twisterWords
	twisterLag   = 397
	twisterPoly  = 0x9908b0df
	topBit       = 1 << 31
)

type twister [twisterWords]uint32

// A seeding is how a twister got its first state.
type seeding int

const (
	// seedingNotFound means that none of the states that were tried has a pattern.
	seedingNotFound seeding = iota
	// seedingByWord is init_genrand.
	seedingByWord
	// seedingByKey is init_by_array, with a key that is shorter than the state.
	seedingByKey
	// seedingBySequence is NumPy's SeedSequence.
	seedingBySequence
	// seedingByRestore means that the dumped process is itself a clone.
	seedingByRestore
)

type twisterOrigin struct {
	seeding seeding
	// key is the seed, if that was a word or a key. Its low word comes first.
	key  []uint32
	pool entropyPool
}

// isFromClockOrRestore reports whether the seed was the time, or the state is one that a restore wrote.
func (o twisterOrigin) isFromClockOrRestore(l lifetime) bool {
	var words [2]uint32
	if copy(words[:], o.key) < len(o.key) {
		return false
	}
	return o.seeding == seedingByRestore || l.has(uint64(words[1])<<32|uint64(words[0]))
}

// How far a twister is run backwards, in states of 624 words. One takes about a microsecond.
const (
	// deepRewind is for a search that ends as soon as it succeeds: 1.3 billion words.
	deepRewind = 1 << 21
	// rewindsInDump is for all generators together.
	rewindsInDump = 1 << 23
)

// spendRewinds counts work, and reports whether the dump is still within its limit. If not, the generator is unproven.
func (p *process) spendRewinds(states int) bool {
	p.report.rewinds += states
	if p.report.rewinds > rewindsInDump {
		p.unproven("%s, with too many generators in use to trace each to its seed", p.subject)
		return false
	}
	return true
}

// traceTwister looks for a pattern in the state and in up to limit earlier ones.
// It reports false if the dump's rewinds are spent.
func (p *process) traceTwister(state record, limit int) (origin twisterOrigin, ok bool) {
	if !p.spendRewinds(0) {
		return twisterOrigin{}, false
	}
	origin, states := (*twister)(state.uint32s(twisterWords)).trace(limit)
	return origin, p.spendRewinds(states)
}

// Few keys are longer than a sentence and its hash, and to look for those costs more than the rewinding.
const (
	usualKeyWords   = 64
	longestKeyWords = 600
	longKeyStates   = 1 << 10
)

func (t *twister) trace(limit int) (origin twisterOrigin, states int) {
	var plain twister
	plain.seedByWord(19650218) // where init_by_array starts
	// Seeding by key or by sequence sets the first word to this, and the first draw changes it.
	if t[0] == topBit {
		limit = 0
	}
	for ; ; states++ {
		keyWords := usualKeyWords
		if states < longKeyStates {
			keyWords = longestKeyWords
		}
		origin = t.pattern(&plain, keyWords)
		if origin.seeding != seedingNotFound || states == limit {
			return origin, states
		}
		t.rewind()
	}
}

// pattern does not look at the first word, most of which rewinding cannot bring back.
func (t *twister) pattern(plain *twister, keyWords int) twisterOrigin {
	if t[1] == restoreMark[0] && t[2] == restoreMark[1] {
		return twisterOrigin{seeding: seedingByRestore}
	}
	if t[2] == nextSeedWord(t[1], 2) && t[3] == nextSeedWord(t[2], 3) && t[4] == nextSeedWord(t[3], 4) {
		return twisterOrigin{seeding: seedingByWord, key: []uint32{firstSeedWord(t[1])}}
	}
	if pool, ok := repeatedPool(t[:]); ok {
		return twisterOrigin{seeding: seedingBySequence, pool: pool}
	}
	if length := t.keyLength(plain, keyWords); length > 0 {
		return twisterOrigin{seeding: seedingByKey, key: t.key(plain, length)}
	}
	return twisterOrigin{}
}

const seedWordFactor = 1812433253

func nextSeedWord(previous, index uint32) uint32 {
	return seedWordFactor*(previous^previous>>30) + index
}

func firstSeedWord(second uint32) uint32 {
	mixed := (second - 1) * inverse[uint32](seedWordFactor)
	return mixed ^ mixed>>30
}

func (t *twister) seedByWord(seed uint32) {
	t[0] = seed
	for i := 1; i < twisterWords; i++ {
		t[i] = nextSeedWord(t[i-1], uint32(i))
	}
}

// firstMixedOnce is the first word of a state from which init_by_array's key can be read.
const firstMixedOnce = 4

// keyLength returns the period of what init_by_array added to the state, which is its key over and over. Zero is none.
func (t *twister) keyLength(plain *twister, longest int) int {
	const first = firstMixedOnce
	start := t.added(plain, first)
	previous := t.beforeLastMix(first)
	for length := 1; length <= longest; length++ {
		i := first + length
		current := t.beforeLastMix(i)
		if keyTerm(plain[i], previous, current) == start &&
			t.added(plain, i+1) == t.added(plain, first+1) && t.added(plain, i+2) == t.added(plain, first+2) {
			return length
		}
		previous = current
	}
	return 0
}

// key undoes init_by_array, which adds to each word one of the key's, and that one's index.
func (t *twister) key(plain *twister, length int) []uint32 {
	key := make([]uint32, length)
	for i := firstMixedOnce; i < firstMixedOnce+length; i++ {
		index := (i - 1) % length
		key[index] = t.added(plain, i) - uint32(index)
	}
	return key
}

func (t *twister) added(plain *twister, i int) uint32 {
	return keyTerm(plain[i], t.beforeLastMix(i-1), t.beforeLastMix(i))
}

func (t *twister) beforeLastMix(i int) uint32 {
	return (t[i] + uint32(i)) ^ (t[i-1]^t[i-1]>>30)*1566083941
}

func keyTerm(plain, previous, current uint32) uint32 {
	return current - (plain ^ (previous^previous>>30)*1664525)
}

// rewind turns the state into the one before it. A new word is an old one XORed with a function of the top
// bit of the word that it replaces, and of the other bits of the next.
func (t *twister) rewind() {
	const wrap = twisterWords - twisterLag
	upper := untwist(t[twisterWords-1] ^ t[twisterLag-1])
	for i := twisterWords - 1; i > wrap; i-- {
		lower := untwist(t[i-1] ^ t[i-1-wrap])
		t[i] = upper&topBit | lower&^topBit
		upper = lower
	}
	for i := wrap; i > 0; i-- {
		lower := untwist(t[i-1] ^ t[i-1+twisterLag])
		t[i] = upper&topBit | lower&^topBit
		upper = lower
	}
	t[0] = upper&topBit | untwist(t[twisterWords-1]^t[twisterLag-1])&^topBit
}

func untwist(word uint32) uint32 {
	odd := word >> 31
	return (word^-odd&twisterPoly)<<1 | odd
}

// restoreMark is in the second and third word of each state that we write, so that a clone can be captured in
// its turn. The generator's position is moved past it.
var restoreMark = [2]uint32{0x6b6e6472, 0x64656573}

const afterRestoreMark = 3

// markedState is a random state of size bytes that has the mark.
func markedState(size int, addr uint64) site {
	keep := []byte{0xff, 0xff, 0xff, 0xff, 11: 0}
	mark := slices.Concat(bytes32(0), bytes32(restoreMark[0]), bytes32(restoreMark[1]))
	return random(size, addr).masked(keep, mark)
}

// skipRestoreMark moves the index of a twister's next word past the mark. It never moves it to the end:
// a thread may have been frozen between its test of the index and its use.
func (p *process) skipRestoreMark(index uint64) {
	if p.Uint32(index) < afterRestoreMark {
		p.patch(fixed32(index, afterRestoreMark))
	}
}
