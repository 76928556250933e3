package reseed

import "math"

// The constants from which the JDK's generators spread a seed.
const (
	goldenGamma = 0x9e3779b97f4a7c15
	silverRatio = 0x6a09e667f3bcc909
)

// inverse returns what multiplies with an odd number to 1, modulo its type's range. Each step doubles the bits that are right.
func inverse[T uint32 | uint64](odd T) T {
	result := odd
	for range 5 {
		result *= 2 - odd*result
	}
	return result
}

// A congruence is a linear congruential generator of full period, modulo 2^width.
type congruence struct {
	multiplier, increment uint64
	width                 int
}

// distance returns the number of steps between two states. A jump by 2^i steps flips bit i and leaves the lower ones alone.
func (c congruence) distance(from, to uint64) uint64 {
	var steps uint64
	for i := range c.width {
		if (from^to)>>i&1 != 0 {
			from = from*c.multiplier + c.increment
			steps |= 1 << i
		}
		c.increment *= c.multiplier + 1
		c.multiplier *= c.multiplier
	}
	return steps
}

// A mixer is a hash that can be undone: three shifts with XOR, and a multiplication between each two.
type mixer struct {
	shifts                [3]int
	multipliers, inverses [2]uint64
	mask                  uint64
}

func newMixer(shifts [3]int, first, second, mask uint64) *mixer {
	return &mixer{shifts, [2]uint64{first, second}, [2]uint64{inverse(first), inverse(second)}, mask}
}

var (
	murmur64   = newMixer([3]int{33, 33, 33}, 0xff51afd7ed558ccd, 0xc4ceb9fe1a85ec53, math.MaxUint64)
	stafford13 = newMixer([3]int{30, 27, 31}, 0xbf58476d1ce4e5b9, 0x94d049bb133111eb, math.MaxUint64)
	murmur32   = newMixer([3]int{16, 13, 16}, 0x85ebca6b, 0xc2b2ae35, math.MaxUint32)
	lea32      = newMixer([3]int{16, 16, 16}, 0xd36d884b, 0xd36d884b, math.MaxUint32)
)

func (m *mixer) mix(z uint64) uint64 {
	z &= m.mask
	for i, multiplier := range m.multipliers {
		z = (z ^ z>>m.shifts[i]) * multiplier & m.mask
	}
	return z ^ z>>m.shifts[2]
}

func (m *mixer) unmix(z uint64) uint64 {
	z = unshift(z&m.mask, m.shifts[2])
	for i := 1; i >= 0; i-- {
		z = unshift(z*m.inverses[i]&m.mask, m.shifts[i])
	}
	return z
}

// unshift undoes z ^= z >> shift.
func unshift(z uint64, shift int) uint64 {
	for ; shift < 64; shift *= 2 {
		z ^= z >> shift
	}
	return z
}
