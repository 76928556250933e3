package reseed

import (
	"encoding/binary"
	"math"
	"math/rand"
	"slices"
)

// Programs and libraries commonly write rand.NewSource(time.Now().UnixNano()), so that no two starts draw the same.
// Such a Source is reseeded, and one with a chosen seed is not. Only 31 bits of a seed are used, and any may
// come from the clock. So a seed counts as chosen unless the program's code shows otherwise.

// A Source is an additive generator: the positions of the two words that it adds next, and its table.
const (
	goSourceWords    = 607
	goSourceDistance = 334
	goSourceTable    = 2 * wordSize
	goSourceSize     = goSourceTable + goSourceWords*wordSize

	goSourceSeed = "math/rand.(*rngSource).Seed"
)

const (
	// Smaller seeds are counters and the like. The clock gives one in 30,000 starts.
	smallestGoClockSeed = 1 << 16
	// maxGoSourceRounds is how many passes over its table a Source is taken back: 40 million draws, in about a second.
	maxGoSourceRounds = 1 << 16
	// goSourceRoundCost is in the rewinds of a Mersenne Twister.
	goSourceRoundCost = 8
	maxGoSources      = 1 << 12
)

// A tracedSource is a Source, and the seed that it follows from.
type tracedSource struct {
	addr, seed uint64
	state      record
}

// findSources asks for a pass over memory. drawsSeed is for Go 1.20, which gives the top-level functions a Source.
func (g *goProgram) findSources(name string, drawsSeed bool) {
	var found []uint64
	g.scan(func(addr uint64, block []byte) {
		for offset := 0; offset < len(block); offset += wordSize {
			tap := binary.NativeEndian.Uint64(block[offset:])
			if tap >= goSourceWords || len(found) > maxGoSources {
				continue
			}
			at := addr + uint64(offset)
			// In the middle of a draw, the second position is one step behind.
			isFeed := g.wordNear(addr, block, at+wordSize)-(tap+goSourceDistance)%goSourceWords <= 1
			if isFeed && isDense(g.wordNear(addr, block, at+goSourceTable)) && isGoSourceTable(g.record(at, goSourceSize)) {
				found = append(found, at)
			}
		}
	}, func() {
		if len(found) > maxGoSources {
			g.unproven("more than %d Sources of math/rand (in %s)", maxGoSources, name)
			return
		}
		g.judgeSources(name, drawsSeed, found)
	})
}

func isGoSourceTable(source record) bool {
	const leastRandomWords = goSourceWords - 2
	return countRandomWords(source) >= leastRandomWords
}

func (g *goProgram) judgeSources(name string, drawsSeed bool, found []uint64) {
	certain, doubtful, untraced := g.traceSources(found)
	if len(doubtful) == 0 && !untraced {
		g.reseedSources(certain)
		return
	}
	seeds := map[uint64]bool{}
	for _, source := range doubtful {
		seeds[source.seed] = true
	}
	code, ok := g.readCode(seeds)
	if !ok {
		g.unproven("a Source of math/rand (in %s), whose seed cannot be looked for in the program", name)
	}
	if !code.seedsAtRandom && !drawsSeed {
		g.reseedSources(certain)
		return
	}
	if untraced {
		g.unproven("a Source of math/rand (in %s), whose state cannot be traced to a seed", name)
	}
	chosen := code.literals
	g.findHeldSeeds(seeds, chosen, func() {
		doubtful = slices.DeleteFunc(doubtful, func(s tracedSource) bool { return chosen[s.seed] })
		g.reseedSources(append(certain, doubtful...))
	})
}

// findHeldSeeds adds to held the seeds that the program still has, as it does those from a variable, a flag or a file.
func (g *goProgram) findHeldSeeds(seeds, held map[uint64]bool, then func()) {
	search := func(block record, largest int64) {
		for offset := 0; offset < len(block); offset += wordSize {
			value := int64(block.word(offset))
			if value == 0 || value > largest || value < -largest || !seeds[goSeedOf(value)] {
				continue
			}
			if !g.life.has(uint64(value)) && (!g.mapped(uint64(value)) || value < goLehmerModulus) {
				held[goSeedOf(value)] = true
			}
		}
	}
	search(g.record(g.initialized.Start, int(min(g.initialized.Size(), maxGoData))), math.MaxInt64)
	// A large heap of random data would have every seed by chance.
	const largestInHeap = 1 << 53
	g.scan(func(_ uint64, block []byte) { search(block, largestInHeap) }, then)
}

// traceSources returns those that are to be reseeded, and those that may be.
func (g *goProgram) traceSources(found []uint64) (certain, doubtful []tracedSource, untraced bool) {
	cooked := goCookedTable()
	for _, addr := range found {
		if !g.spendRewinds(0) {
			break
		}
		state := g.record(addr, goSourceSize)
		seed, rounds := goSourceOf(state).trace(cooked, maxGoSourceRounds)
		g.spendRewinds(rounds * goSourceRoundCost)
		switch {
		case seed == 0:
			untraced = true
		case seed == restoredSeed || g.life.has(seed):
			certain = append(certain, tracedSource{addr, seed, state})
		case seed >= smallestGoClockSeed && seed != goSeedOf(0):
			doubtful = append(doubtful, tracedSource{addr, seed, state})
		}
	}
	return certain, doubtful, untraced
}

func (g *goProgram) reseedSources(sources []tracedSource) {
	if len(sources) == 0 {
		return
	}
	// The mark is found only with the generator at its starting position.
	start := slices.Concat(bytes64(0), bytes64(goSourceDistance), bytes64(restoredSeed))
	unseeded := twins{}
	var all []uint64
	for _, source := range sources {
		unseeded.add(source.state, random(goSourceSize, source.addr).masked(make([]byte, len(start)), start))
		all = append(all, source.addr)
	}
	g.renewLeftovers(all)
	g.patch(unseeded.sites()...)
}

// renewLeftovers finds each Rand that draws from the Sources.
func (g *goProgram) renewLeftovers(sources []uint64) {
	for _, addr := range g.globals {
		// A lockedSource has a mutex first.
		locked := g.firstMethod(g.Word(addr)) == "math/rand.(*lockedSource).Int63"
		if locked && slices.Contains(sources, g.Word(g.Word(addr+goRandSource)+wordSize)) {
			g.patch(random(wordSize, addr+goRandLeftover))
		}
	}
	// Both interfaces point at the Source, and the count of the bytes that are left follows them.
	hasLeftover := func(word func(offset int) uint64) bool {
		left := word(goRandLeftover + wordSize - goRandSource)
		return word(2*wordSize) == word(0) && left > 0 && left < wordSize
	}
	g.findWordsWhere(sources, hasLeftover, func(pointers []match) {
		for _, pointer := range pointers {
			addr := pointer.addr - goRandSource
			if g.firstMethod(g.Word(addr)) == "math/rand.(*rngSource).Int63" {
				g.patch(random(wordSize, addr+goRandLeftover))
			}
		}
	})
}

type goTable [goSourceWords]uint64

type goSource struct {
	tap   int
	table goTable
}

func goSourceOf(state record) *goSource {
	return &goSource{tap: int(state.word(0) % goSourceWords), table: goTable(state[goSourceTable:].words())}
}

// undraw undoes the last draw.
func (s *goSource) undraw() {
	s.table[(s.tap+goSourceDistance)%goSourceWords] -= s.table[s.tap]
	s.tap = (s.tap + 1) % goSourceWords
}

// trace undoes draws until the table is as it was seeded. The seed is zero if that takes more rounds than limit.
func (s *goSource) trace(cooked *goTable, limit int) (seed uint64, rounds int) {
	for ; rounds < limit; rounds++ {
		for s.tap != 0 {
			s.undraw()
		}
		if s.table[0] == restoredSeed {
			return restoredSeed, rounds
		}
		if seed := s.seed(cooked); seed != 0 {
			return seed, rounds
		}
		s.undraw()
	}
	return 0, rounds
}

// Seeding takes three numbers of a Lehmer generator for each word, shifted by 40, 20 and 0 bits.
const (
	goLehmerModulus = 1<<31 - 1
	goLehmerFactor  = 48271
	goLehmerInverse = 1899818559
	goLehmerWarmUp  = 20
	goLehmerShift   = 20
)

// goSeedOf returns what a Source uses of a seed.
func goSeedOf(value int64) uint64 {
	const insteadOfZero = 89482311
	seed := (value%goLehmerModulus + goLehmerModulus) % goLehmerModulus
	if seed == 0 {
		return insteadOfZero
	}
	return uint64(seed)
}

// seed returns the seed of a table that has not been drawn from, or zero. The first word has the low
// bits of its third number in the clear, and the rest are tried against the second word.
func (s *goSource) seed(cooked *goTable) uint64 {
	const low = 1<<goLehmerShift - 1
	const threeSteps = goLehmerFactor * goLehmerFactor * goLehmerFactor % goLehmerModulus
	for third := (s.table[0] ^ cooked[0]) & low; third < goLehmerModulus; third += low + 1 {
		if (third*threeSteps%goLehmerModulus^s.table[1]^cooked[1])&low != 0 {
			continue
		}
		seed := third
		for range goLehmerWarmUp + 3 {
			seed = seed * goLehmerInverse % goLehmerModulus
		}
		if *cooked.seeded(seed) == s.table {
			return seed
		}
	}
	return 0
}

// seeded mixes a seed into a table. Doing so twice takes it out again.
func (t *goTable) seeded(seed uint64) *goTable {
	next := func() uint64 {
		seed = seed * goLehmerFactor % goLehmerModulus
		return seed
	}
	for range goLehmerWarmUp {
		next()
	}
	mixed := *t
	for i := range mixed {
		mixed[i] ^= next() << (2 * goLehmerShift)
		mixed[i] ^= next() << goLehmerShift
		mixed[i] ^= next()
	}
	return &mixed
}

// goCookedTable returns the constants that a seed is mixed into, which no Go may change. One round of draws
// from this program's own math/rand is its whole table.
func goCookedTable() *goTable {
	own := rand.New(rand.NewSource(1))
	var s goSource
	for range goSourceWords {
		s.tap = (s.tap + goSourceWords - 1) % goSourceWords
		s.table[(s.tap+goSourceDistance)%goSourceWords] = own.Uint64()
	}
	for range goSourceWords {
		s.undraw()
	}
	return s.table.seeded(1)
}
