package reseed

import (
	"slices"
	"strings"

	"github.com/rekindle-dev/rekindle/criu/hotspot"
	"github.com/rekindle-dev/rekindle/criu/image"
)

const randomClass = "java/util/Random"

var javaLCG = congruence{multiplier: rand48Multiplier, increment: rand48Increment, width: 48}

// A state below leastLCGState is none: a subclass that has a setSeed of its own leaves it at zero.
const leastLCGState = 1 << 24

// Any state comes from any seed, after enough steps. So only 2^31 of the 2^48 states count as the
// program's own, and one unseeded generator in 100,000 is taken for a seeded one.
const (
	// Each list of seeds shares out its steps evenly.
	likelySteps   = 1 << 30
	possibleSteps = 1 << 29
	// A seed in no list is found within tracedSteps, if it has 16 bits, or if its size times the steps is below smallSeedArea.
	tracedSteps   = 1 << 13
	smallSeedArea = 1 << 25
)

// reseedRandoms covers java.util.Random and the JDK's own instances of it.
func (j *jvm) reseedRandoms() {
	own := []hotspot.Object{
		j.static("java/lang/Math$RandomNumberGeneratorHolder", "randomNumberGenerator"),
		j.static("java/lang/StrictMath$RandomNumberGeneratorHolder", "randomNumberGenerator"),
		j.static("java/util/Collections", "r"),
	}
	var programs []hotspot.Object
	unseeded := 0
	for _, o := range j.instances(randomClass) {
		switch {
		case o.Class.Extends(secureRandomClass) || o.Get("seed").IsNull():
			continue
		case strings.HasPrefix(o.Class.Name, threadLocalRandomClass):
			// Its constructor has seeded a state that it never uses.
			j.dropGaussian(o)
			unseeded++
		case slices.ContainsFunc(own, func(other hotspot.Object) bool { return other.Addr == o.Addr }):
			j.reseedRandom(o)
			unseeded++
		default:
			programs = append(programs, o)
		}
	}
	uniquifier := j.static(randomClass, "seedUniquifier")
	j.fillAtomic(uniquifier)
	j.reseedProgramRandoms(programs, isUniquifierAfter(uniquifier.Long("value"), unseeded))
}

// reseedProgramRandoms takes allSeeded if the program has never called new Random().
func (j *jvm) reseedProgramRandoms(randoms []hotspot.Object, allSeeded bool) {
	if len(randoms) > maxPlaces {
		j.refuse("more than %d instances of java.util.Random", maxPlaces)
		return
	}
	var isSeeded func(state uint64) bool
	if allSeeded {
		clock := j.earlyMillis()
		isSeeded = func(state uint64) bool { return !tracesToClock(state, clock) }
	} else if len(randoms) > 0 {
		isSeeded = followsFrom(j.programSeeds())
	}
	for _, o := range randoms {
		state := o.Get("seed").Long("value")
		if leastLCGState <= state && state <= rand48Mask && !isSeeded(state) {
			j.reseedRandom(o)
		}
	}
}

func (j *jvm) reseedRandom(o hotspot.Object) {
	j.add(random(8, o.Get("seed").Place("value", "J")).masked(bytes64(rand48Mask), nil))
	j.dropGaussian(o)
}

// dropGaussian forgets the second of the two values that nextGaussian makes at a time.
func (j *jvm) dropGaussian(o hotspot.Object) {
	if o.Bool("haveNextNextGaussian") {
		j.add(fixed(o.Place("haveNextNextGaussian", "Z"), []byte{0}))
	}
}

// isUniquifierAfter reports whether new Random() has been called exactly so many times. Java 8 has the second multiplier.
func isUniquifierAfter(uniquifier uint64, calls int) bool {
	for _, multiplier := range []uint64{1181783497276652981, 181783497276652981} {
		value := uint64(8682522807148012)
		for range calls {
			value *= multiplier
		}
		if value == uniquifier {
			return true
		}
	}
	return false
}

// tracesTo steps back from a state, and reports whether accept takes one of the seeds on the way.
func tracesTo(state uint64, accept func(seed int64, steps uint64) bool) bool {
	for steps := range uint64(tracedSteps) {
		seed := int64((state^javaLCG.multiplier)<<16) >> 16
		if accept(seed, steps) {
			return true
		}
		state = rand48Before(state)
	}
	return false
}

func tracesToClock(state uint64, clock image.Range) bool {
	return tracesTo(state, func(seed int64, _ uint64) bool { return clock.Contains(uint64(seed)) })
}

func isSmallSeed(seed int64, steps uint64) bool {
	size := uint64(max(seed, -seed))
	return size <= 1<<15 || size*(steps+1) <= smallSeedArea
}

// followsFrom returns a test of whether a state follows soon enough after one of the program's seeds.
func followsFrom(seeds *javaSeeds) func(state uint64) bool {
	likely := newLCGStarts(seeds.likely, likelySteps)
	possible := newLCGStarts(seeds.possible, possibleSteps)
	return func(state uint64) bool {
		position := javaLCG.distance(0, state)
		return likely.reach(position) || possible.reach(position) || tracesTo(state, isSmallSeed)
	}
}

// lcgStarts are the positions of some seeds on the generator's one cycle, sorted.
type lcgStarts struct {
	positions []uint64
	steps     uint64
}

func newLCGStarts(seeds []int64, totalSteps uint64) lcgStarts {
	starts := lcgStarts{steps: totalSteps / uint64(max(len(seeds), 1))}
	for _, seed := range seeds {
		starts.positions = append(starts.positions, javaLCG.distance(0, uint64(seed)^javaLCG.multiplier))
	}
	slices.Sort(starts.positions)
	return starts
}

func (s lcgStarts) reach(position uint64) bool {
	count := len(s.positions)
	if count == 0 {
		return false
	}
	after, _ := slices.BinarySearch(s.positions, position+1)
	before := s.positions[(after+count-1)%count]
	return (position-before)&rand48Mask < s.steps
}
