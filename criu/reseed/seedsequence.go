package reseed

// NumPy's SeedSequence hashes a seed into a pool, and the pool, over and over, into a generator's first
// state. Both hashes can be undone, so a state shows its seed.
const poolWords = 4

type entropyPool [poolWords]uint32

// The constants of the two hashes.
const (
	poolHashStart, poolHashFactor   = 0x43b0d7e5, 0x931e8875
	stateHashStart, stateHashFactor = 0x8b51f9dd, 0x58f38ded
	mixLeft, mixRight               = 0xca01f9dd, 0x4973f715
)

// A hashStep is one use of a hash, whose key changes with each.
type hashStep struct{ key, factor uint32 }

func hashStepAt(start, factor uint32, index int) hashStep {
	key := start
	for range index {
		key *= factor
	}
	return hashStep{key, key * factor}
}

func (h hashStep) apply(value uint32) uint32 {
	value = (value ^ h.key) * h.factor
	return value ^ value>>16
}

func (h hashStep) undo(value uint32) uint32 { return (value^value>>16)*inverse(h.factor) ^ h.key }

func stateHash(index int) hashStep { return hashStepAt(stateHashStart, stateHashFactor, index) }

// poolBehind returns the pool that gives these words of a state. first is their index, a multiple of four.
func poolBehind(words []uint32, first int) entropyPool {
	var pool entropyPool
	for i, word := range words[:poolWords] {
		pool[i] = stateHash(first + i).undo(word)
	}
	return pool
}

// repeatedPool returns the pool behind a long state, if one is.
func repeatedPool(state []uint32) (entropyPool, bool) {
	const first, second = poolWords, 2 * poolWords
	if stateHash(second).apply(stateHash(first).undo(state[first])) != state[second] {
		return entropyPool{}, false
	}
	pool := poolBehind(state[first:], first)
	return pool, pool == poolBehind(state[second:], second)
}

// fromShortSeed reports whether the pool was made from a seed of up to 96 bits. NumPy's own have 128.
func (pool entropyPool) fromShortSeed() bool {
	step := poolWords * poolWords // one for each word of the seed, and one for each pair
	for source := poolWords - 1; source >= 0; source-- {
		for target := poolWords - 1; target >= 0; target-- {
			if source == target {
				continue
			}
			step--
			hashed := hashStepAt(poolHashStart, poolHashFactor, step).apply(pool[source])
			mixed := pool[target] ^ pool[target]>>16
			pool[target] = (mixed + mixRight*hashed) * inverse[uint32](mixLeft)
		}
	}
	const last = poolWords - 1
	return hashStepAt(poolHashStart, poolHashFactor, last).undo(pool[last]) == 0
}
