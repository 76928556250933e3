package reseed

import "math/bits"

// The constants from which the JDK's generators spread a seed.
const (
	goldenGamma = 0x9e3779b97f4a7c15
	silverRatio = 0x6a09e667f3bcc909
)

// oddInverse returns what multiplies with n to 1, modulo 2^64. Each of Newton's steps doubles the bits that are right.
func oddInverse(n uint64) uint64 {
	inverse := n
	for range 5 {
		inverse *= 2 - n*inverse
	}
	return inverse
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
	width                 int
}

func newMixer(shifts [3]int, first, second uint64, width int) *mixer {
	return &mixer{shifts, [2]uint64{first, second}, [2]uint64{oddInverse(first), oddInverse(second)}, width}
}

var (
	murmur64   = newMixer([3]int{33, 33, 33}, 0xff51afd7ed558ccd, 0xc4ceb9fe1a85ec53, 64)
	stafford13 = newMixer([3]int{30, 27, 31}, 0xbf58476d1ce4e5b9, 0x94d049bb133111eb, 64)
	murmur32   = newMixer([3]int{16, 13, 16}, 0x85ebca6b, 0xc2b2ae35, 32)
	lea32      = newMixer([3]int{16, 16, 16}, 0xd36d884b, 0xd36d884b, 32)
)

func (m *mixer) mask() uint64 { return ^uint64(0) >> (64 - m.width) }

func (m *mixer) mix(z uint64) uint64 {
	z &= m.mask()
	for i, multiplier := range m.multipliers {
		z = (z ^ z>>m.shifts[i]) * multiplier & m.mask()
	}
	return z ^ z>>m.shifts[2]
}

func (m *mixer) unmix(z uint64) uint64 {
	z = unshift(z&m.mask(), m.shifts[2])
	for i := 1; i >= 0; i-- {
		z = unshift(z*m.inverses[i]&m.mask(), m.shifts[i])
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

// The step before, in each of the JDK's xoroshiro and xoshiro generators.

func xoroshiro64Back(x0, x1 uint32) (uint32, uint32) {
	sum := bits.RotateLeft32(x1, -13)
	x0 = bits.RotateLeft32(x0^sum^sum<<9, -26)
	return x0, x0 ^ sum
}

func xoroshiro128Back(x *[4]uint64) {
	sum := bits.RotateLeft64(x[1], -28)
	x[0] = bits.RotateLeft64(x[0]^sum^sum<<21, -49)
	x[1] = x[0] ^ sum
}

func xoshiro256Back(x *[4]uint64) {
	sum13 := bits.RotateLeft64(x[3], -45)
	x0 := x[0] ^ sum13
	x1 := x[1] ^ x[2]
	x1 ^= x1 << 17
	x1 ^= x1 << 34
	*x = [4]uint64{x0, x1, x[1] ^ x1 ^ x0, sum13 ^ x1}
}
