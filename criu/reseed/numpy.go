package reseed

import (
	"math/bits"
	"slices"
	"strings"
)

// numpyClass returns the last part of the name of a class of numpy.random, whose modules have been renamed at times.
func numpyClass(name string) string {
	if !strings.HasPrefix(name, "numpy.random.") && !strings.HasPrefix(name, "mtrand.") {
		return ""
	}
	return name[strings.LastIndexByte(name, '.')+1:]
}

func isNumpyClass(name string) bool {
	known := []string{"SeedSequence", "RandomState", "BitGenerator", "MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64"}
	return slices.Contains(known, numpyClass(name))
}

// Offsets in objects, from bit_generator.pxd, which NumPy publishes for extensions.
const (
	bitGeneratorSequence = 16
	bitGeneratorState    = 32 // points to the subclass's state
	bitGeneratorSize     = 96 // which is here

	sequenceEntropy  = 24
	sequencePoolSize = 40
	sequencePool     = 48

	arrayData = 16
)

const unknownNumpy = "NumPy's %s, in a layout that is not known"

// A seedSequence is where a bit generator takes its first state from.
type seedSequence struct {
	entropy  uint64
	poolAddr uint64
	poolSize uint64
	pool     entropyPool
	unseeded bool
}

// numpyState is what is known of one interpreter's numpy.random.
type numpyState struct {
	*interpreter
	sequences map[uint64]*seedSequence
	byPool    map[entropyPool]*seedSequence
	// reseeded has the address of each bit generator's state, and whether a clone gets a new one.
	reseeded map[uint64]bool
	unseeded twins
}

func (py *interpreter) reseedNumpy(objects []pyObject) {
	np := &numpyState{
		interpreter: py,
		sequences:   map[uint64]*seedSequence{},
		byPool:      map[entropyPool]*seedSequence{},
		reseeded:    map[uint64]bool{},
		unseeded:    twins{},
	}
	var generators, legacy []pyObject
	for _, object := range objects {
		kind := numpyClass(object.root.name)
		switch {
		case kind == "SeedSequence":
			np.readSequence(object.addr)
		case kind == "RandomState":
			legacy = append(legacy, object)
		case kind != "":
			generators = append(generators, object)
		}
	}
	np.reseedSequences()
	for _, object := range generators {
		g := bitGenerator{object, np.Word(object.addr + bitGeneratorState), np.sequences[np.Word(object.addr+bitGeneratorSequence)]}
		np.reseeded[g.state] = np.reseedBitGenerator(g)
	}
	np.patch(np.unseeded.sites()...)
	for _, object := range legacy {
		np.forgetLegacyGauss(object)
	}
}

func (np *numpyState) readSequence(addr uint64) {
	const largestPool = 1 << 10
	s := &seedSequence{entropy: np.Word(addr + sequenceEntropy), poolSize: np.Word(addr + sequencePoolSize)}
	array := np.Word(addr + sequencePool)
	if np.classOf(array).name != "numpy.ndarray" || s.poolSize < poolWords || s.poolSize > largestPool {
		np.unproven(unknownNumpy, "SeedSequence")
		return
	}
	s.poolAddr = np.Word(array + arrayData)
	s.pool = entropyPool(np.record(s.poolAddr, 4*poolWords).uint32s(poolWords))
	np.sequences[addr] = s
	np.byPool[s.pool] = s
}

// An int is a count of digits, and the digits, of 30 bits in 32.
const (
	pyIntDigits    = 24
	pyIntDigitBits = 30
)

func (py *interpreter) digitsOf(integer uint64) uint64 {
	count := py.Word(integer + pyObjectSize)
	if py.minor >= 12 {
		return count >> 3
	}
	return count
}

// shortInt is zero for an object that is not an int, or may be too long.
func (py *interpreter) shortInt(object uint64) uint64 {
	const mostDigits = 3
	digits := py.digitsOf(object)
	if !py.is(object, pyIsInt) || digits > mostDigits {
		return 0
	}
	var value uint64
	for i := range digits {
		value |= uint64(py.Uint32(object+pyIntDigits+4*i)) << (i * pyIntDigitBits)
	}
	return value
}

// hasDefaultLength reports whether a seed is as long as those that NumPy draws: 32 bits for each word of the pool.
func (np *numpyState) hasDefaultLength(s *seedSequence) bool {
	digits := np.digitsOf(s.entropy)
	if !np.is(s.entropy, pyIsInt) || digits == 0 || digits > 2*s.poolSize {
		return false
	}
	top := np.Uint32(s.entropy + pyIntDigits + 4*(digits-1))
	length := (digits-1)*pyIntDigitBits + uint64(bits.Len32(top))
	return length > 32*(s.poolSize-1) && length <= 32*s.poolSize
}

// reseedSequences gives new entropy to those that drew their own, for the generators that they are yet to spawn.
func (np *numpyState) reseedSequences() {
	byEntropy := map[uint64][]*seedSequence{}
	for _, s := range np.sequences {
		if np.hasDefaultLength(s) {
			byEntropy[s.entropy] = append(byEntropy[s.entropy], s)
		} else if np.life.has(np.shortInt(s.entropy)) {
			np.unproven("a NumPy SeedSequence or default_rng that was given the time as its seed")
		}
	}
	for entropy, family := range byEntropy {
		// NumPy's manual suggests a constant of this very length. But no one else holds a seed that NumPy drew.
		if int(np.references(entropy)) > len(family) {
			np.unproven("a NumPy generator whose 128-bit seed the program holds, which may be a constant or drawn at its start")
			continue
		}
		lowDigits := int(np.digitsOf(entropy) - 1) // the top one must not become zero
		np.patch(random(4*lowDigits, entropy+pyIntDigits).masked(slices.Repeat(bytes32(1<<pyIntDigitBits-1), lowDigits), nil))
		for _, s := range family {
			s.unseeded = true
			np.patch(random(4*int(s.poolSize), s.poolAddr))
		}
	}
}

// unseededPool judges the pool that a state was made from. A copy of a generator, or one whose
// state was assigned, has a SeedSequence that says nothing of it. So any with that pool counts.
func (np *numpyState) unseededPool(candidates ...entropyPool) bool {
	for _, pool := range candidates {
		if s := np.byPool[pool]; s != nil {
			return s.unseeded
		}
	}
	return !slices.ContainsFunc(candidates, entropyPool.fromShortSeed)
}

// forgetLegacyGauss drops the second of the two normal values that RandomState makes at a time. The object has
// a copy of its bit generator's five words, then a pointer to that copy, and then the flag.
func (np *numpyState) forgetLegacyGauss(object pyObject) {
	const copySize, searched = 5 * wordSize, 6 * wordSize
	for copied := object.addr + pyObjectSize; copied <= object.addr+searched; copied += wordSize {
		reseeded, known := np.reseeded[np.Word(copied)]
		if !known || np.Word(copied+copySize) != copied {
			continue
		}
		if reseeded {
			np.clearFlag(copied + copySize + wordSize)
		}
		return
	}
	np.unproven(unknownNumpy, "RandomState")
}

func (p *process) clearFlag(addr uint64) {
	if p.Uint32(addr) != 0 {
		p.patch(fixed32(addr, 0))
	}
}
