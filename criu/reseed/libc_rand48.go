package reseed

import "time"

// drand48 and its relatives share a linear congruential generator of 48 bits, which POSIX specifies.
// java.util.Random is the same one.
const (
	rand48Multiplier = 0x5deece66d
	rand48Inverse    = 0xdfe05bcb1365
	rand48Increment  = 0xb
	rand48Size       = 6
	rand48Mask       = 1<<48 - 1

	// srand48 puts its seed above these 16 bits. They come back after each 65,536 draws.
	rand48Seeded = 0x330e
	rand48Rewind = 1 << 22
)

func rand48Before(state uint64) uint64 { return (state - rand48Increment) * rand48Inverse & rand48Mask }

func reseedRand48(p *process, addr uint64) {
	state := append(p.record(addr, rand48Size), 0, 0).word(0)
	if state == 0 || !p.spendRewinds(rand48Rewind/twisterWords) || !p.isRand48FromClock(state) {
		return
	}
	// There is no room for a mark. So the new seed is a time as well, by which a capture of the clone knows it.
	const fresh = 1<<23 - 1
	seed := uint64(uint32(p.life.end.Unix()) &^ fresh)
	p.patch(random(rand48Size, addr).masked(bytes64(fresh << 16)[:rand48Size], bytes64(seed<<16 | rand48Seeded)[:rand48Size]))
}

// isRand48FromClock weighs the seeds that the state may follow from. All but one are there by chance,
// so those that would take many draws must be closer to the time.
func (p *process) isRand48FromClock(state uint64) bool {
	const period, smallSeed, smallPID = 1 << 16, 1 << 14, 1 << 12
	seconds := p.life.in(time.Second)
	seconds.Start -= smallPID
	seconds.End += smallPID
	fromClock := false
	for draws := range rand48Rewind {
		seed := state >> 16
		isStart := uint16(state) == rand48Seeded
		switch {
		case isStart && seconds.Contains(seed):
			return true
		case state == 0, isStart && seed < smallSeed: // never seeded, or with a constant
			return false
		case isStart && draws < period:
			fromClock = p.isFromClock(uint32(seed))
		}
		state = rand48Before(state)
	}
	return fromClock
}
