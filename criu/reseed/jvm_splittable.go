package reseed

import (
	"slices"

	"github.com/rekindle-dev/rekindle/criu/hotspot"
	"github.com/rekindle-dev/rekindle/criu/image"
)

const splittableClass = "java/util/SplittableRandom"

const (
	// maxDraws is more than a generator makes before a capture. By chance, one 64-bit state in 2^28 is that near to a given one.
	maxDraws = 1 << 36
	// maxSplitTests bounds the search for parents, which tries each seeded generator on each other one.
	maxSplitTests = 1 << 24
	// alternatingBits is what a split flips in a gamma that has too few changes between 0 and 1.
	alternatingBits = 0xaaaaaaaaaaaaaaaa
	// otherGamma is any good one but goldenGamma.
	otherGamma = 0xe220a8397b1dcdaf
)

// A defaultSeeds is the static counter from which a class seeds the instances that are given no seed. It adds goldenGamma.
type defaultSeeds uint64

func (d defaultSeeds) gave(seed uint64) bool {
	return (uint64(d)-seed)*inverse[uint64](goldenGamma) < maxDraws
}

// A splittable adds gamma to its seed for each draw.
type splittable struct {
	object      hotspot.Object
	seed, gamma uint64
}

// reseedSplittables tells the seeded ones by their gamma: new SplittableRandom(seed) always has the same one.
func (j *jvm) reseedSplittables() {
	counter := j.static(splittableClass, "defaultGen")
	j.fillAtomic(counter)
	all := j.instances(splittableClass)
	if len(all) > maxPlaces {
		j.refuse("more than %d instances of SplittableRandom", maxPlaces)
		return
	}
	origins := splitOrigins{defaultSeeds(counter.Long("value")), j.earlyMillis()}
	var splits []splittable
	for _, o := range all {
		s := splittable{o, o.Long("seed"), o.Long("gamma")}
		switch {
		case s.gamma&1 == 0:
			continue // its constructor has not run
		case s.gamma != goldenGamma:
			splits = append(splits, s)
		case origins.isFromClock(s.seed):
			j.reseedSplittable(s)
			// Otherwise a capture of the clone would take it for a seeded one.
			j.add(fixed64(o.Place("gamma", "J"), otherGamma))
		}
	}
	unseeded, complete := origins.withoutSeeded(splits)
	if !complete {
		j.refuse("more splits of a seeded SplittableRandom than are traced")
	}
	for _, s := range unseeded {
		j.reseedSplittable(s)
	}
}

func (j *jvm) reseedSplittable(s splittable) {
	if j.runningWords().near(s.seed, s.gamma) {
		j.refuseBusy("a SplittableRandom")
	}
	j.add(random(8, s.object.Place("seed", "J")))
}

// splitOrigins are the seeds that differ from one cold start to the next.
type splitOrigins struct {
	defaults defaultSeeds
	clock    image.Range
}

func (o splitOrigins) isFromClock(seed uint64) bool {
	for steps := range uint64(tracedSteps) {
		if o.clock.Contains(seed - steps*goldenGamma) {
			return true
		}
	}
	return false
}

// withoutSeeded leaves out those that were split from a seeded generator, or from such a split that is still in the heap.
func (o splitOrigins) withoutSeeded(splits []splittable) (unseeded []splittable, complete bool) {
	tests := 0
	gammas := []uint64{goldenGamma}
	for i := 0; i < len(gammas); i++ {
		tests += len(splits)
		if tests > maxSplitTests {
			return nil, false
		}
		splits = slices.DeleteFunc(splits, func(s splittable) bool {
			parentSeed, found := s.parentSeed(gammas[i])
			// new SplittableRandom() acts as a split of the static counter.
			if !found || o.defaults.gave(parentSeed) || o.isFromClock(parentSeed) {
				return false
			}
			gammas = append(gammas, s.gamma)
			return true
		})
	}
	return splits, true
}

// parentSeed finds the seed that a parent with this gamma had after it made s, if one did.
// A split's first seed and its gamma are hashes of two successive seeds of its parent.
func (s splittable) parentSeed(parentGamma uint64) (uint64, bool) {
	perDraw := inverse(s.gamma)
	for _, hash := range []uint64{s.gamma, s.gamma ^ 1, s.gamma ^ alternatingBits, s.gamma ^ alternatingBits ^ 1} {
		parentSeed := murmur64.unmix(hash)
		first := stafford13.mix(parentSeed - parentGamma)
		if (s.seed-first)*perDraw < maxDraws {
			return parentSeed, true
		}
	}
	return 0, false
}
