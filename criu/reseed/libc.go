package reseed

// glibc's rand and random share one additive generator of 31 words. Its description is pointers to the two words
// that are added next and to the table, then its type, length and the distance of those words, and the table's end.
const (
	additiveWords    = 31
	additiveDistance = 3
	additiveType     = 3
	additiveSize     = 4 * additiveWords

	additiveFront, additiveRear, additiveTable, additiveShape, additiveEnd = 0, 8, 16, 24, 40
)

// additiveRewind is how many draws are undone in search of the seed, at most.
const additiveRewind = 1 << 28

// findLibc reseeds the C library's generators if they were seeded from the clock, as nginx, Redis and many C programs do.
// Any other seed counts as the program's choice. Without one, each start has the same sequence anyway.
func findLibc(p *process) {
	for _, m := range p.modules {
		// A program that starts without a shared C library may have either of them inside.
		isStatic := m.path == p.Executable && !m.imports("__libc_start_main")
		if m.exports("gnu_get_libc_version") || isStatic {
			findGlibc(p, m)
		}
		if m.exports("__dls3") || isStatic {
			findMusl(p, m)
		}
	}
}

// drand48's state is followed by the one before seed48, the increment, a flag that it is in use, and the multiplier.
const glibcRand48InUse, glibcRand48Multiplier = 12, 16

func findGlibc(p *process, m *module) {
	p.eachVariable(m, func(addr, value uint64) {
		switch value {
		case additiveType | additiveWords<<32:
			reseedAdditive(p, addr-additiveShape)
		case rand48Multiplier:
			state := addr - glibcRand48Multiplier
			if p.Uint32(state+glibcRand48InUse) == rand48Increment|1<<16 {
				reseedRand48(p, state)
			}
		}
	})
}

func reseedAdditive(p *process, addr uint64) {
	fields := p.record(addr, additiveEnd+wordSize)
	table := fields.word(additiveTable)
	rear := (fields.word(additiveRear) - table) / 4
	if fields.word(additiveEnd) != table+additiveSize || rear >= additiveWords {
		return
	}
	state := additive(p.record(table, additiveSize).uint32s(additiveWords))
	if !p.spendRewinds(0) {
		return
	}
	seeding, draws := state.trace(int(rear), additiveRewind, (*additive).isSeededByGlibc)
	p.spendRewinds(draws / twisterWords)
	switch {
	case seeding == seedingNotFound:
		p.unproven("the C library's rand, whose state cannot be traced to a seed")
	case seeding == seedingByRestore || p.isFromClock(state[0]):
		// The mark is found only with the generator at its starting position.
		p.patch(
			markedState(additiveSize, table),
			fixed64(addr+additiveFront, table+4*additiveDistance),
			fixed64(addr+additiveRear, table),
		)
	}
}

type additive [additiveWords]uint32

// trace undoes draws until the table is as it was seeded. rear is the position of the word that is added next.
//
// The table is a private copy, and the race detector would make these millions of steps far slower.
//
//go:norace
func (a *additive) trace(rear, limit int, isSeeded func(*additive) bool) (found seeding, draws int) {
	for ; draws < limit; draws++ {
		if rear == 0 {
			if a[1] == restoreMark[0] && a[2] == restoreMark[1] {
				return seedingByRestore, draws
			}
			if isSeeded(a) {
				return seedingByWord, draws
			}
			rear = additiveWords
		}
		rear--
		a[uint(rear+additiveDistance)%additiveWords] -= a[rear]
	}
	return seedingNotFound, draws
}

func (a *additive) isSeededByGlibc() bool {
	return a[2] == nextLehmer(a[1]) && a[3] == nextLehmer(a[2]) && a[4] == nextLehmer(a[3])
}

func nextLehmer(word uint32) uint32 { return uint32(uint64(word) * 16807 % (1<<31 - 1)) }

// isFromClock reports whether a seed is within half a year of the freeze. Programs mix microseconds
// and their PID into it, and nginx shifts the PID first.
func (p *process) isFromClock(seed uint32) bool {
	const window = 1 << 24
	now := uint32(p.life.end.Unix())
	for _, mixed := range []uint32{0, p.PID << 16, p.Parent << 16} {
		if (seed^mixed)-now+window < 2*window {
			return true
		}
	}
	return false
}
