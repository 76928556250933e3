package reseed

import (
	"bytes"
	"encoding/binary"
	"math"
	"runtime"
)

// musl's rand is a linear congruential generator of 64 bits, and the same one fills the table of its random.
const (
	muslMultiplier = 6364136223846793005
	muslInverse    = 0xc097ef87329e28a5
)

// musl's variables have neither symbols nor a shape. Two are known by the values that the file gives them.
const (
	muslFirstTable  = "\x2d\xf4\x51\x58\xcf\x8c\xb1\xc0\x46\xf6\xb5\xcb\x29\x31\x03\xc7"
	muslFirstRand48 = "\x00\x00\x00\x00\x00\x00\x6d\xe6\xec\xde\x05\x00\x0b\x00"
)

func findMusl(p *process, m *module) {
	for _, table := range m.findInFile(".data", muslFirstTable) {
		reseedMuslRandom(p, table)
	}
	for _, state := range m.findInFile(".data", muslFirstRand48) {
		// lcong48 changes the multiplier.
		if now := p.record(state, len(muslFirstRand48)); bytes.HasSuffix(now, []byte(muslFirstRand48[rand48Size:])) {
			reseedRand48(p, state)
		}
	}
	for _, state := range muslRandStates(p, m) {
		reseedMuslRand(p, state)
	}
}

// muslRandStates finds rand's variable by the instruction that stores it.
func muslRandStates(p *process, m *module) (states []uint64) {
	const longestFunction = 64
	if runtime.GOARCH == "arm64" {
		srand, ok := m.symbol("srand")
		if !ok || srand.Size() > longestFunction {
			return nil
		}
		return storedByARM64(srand.Start, p.record(srand.Start, int(srand.Size())))
	}
	// mov %rax,offset(%rip); shr $33,%rax; ret
	const store, result = "\x48\x89\x05", "\x48\xc1\xe8\x21\xc3"
	for _, end := range m.findInFile(".text", result) {
		code := p.record(end-longestFunction/2, longestFunction/2)
		operand := len(code) - 4
		if bytes.Contains(code, bytes64(muslMultiplier)) && bytes.HasSuffix(code[:operand], []byte(store)) {
			states = append(states, end+uint64(int32(code.uint32(operand))))
		}
	}
	return states
}

// storedByARM64 returns the addresses that code stores a word at, by adrp and then str.
func storedByARM64(start uint64, code []byte) (addrs []uint64) {
	const adrpMask, adrp, str, pageBits = 0x9f000000, 0x90000000, 0b1111100100, 12
	var pages [32]uint64
	for at := 0; at+4 <= len(code); at += 4 {
		instruction := binary.LittleEndian.Uint32(code[at:])
		if instruction&adrpMask == adrp {
			distance := int32(instruction<<8)>>13<<2 | int32(instruction>>29&3)
			pages[instruction&31] = ((start+uint64(at))>>pageBits + uint64(distance)) << pageBits
		}
		if page := pages[instruction>>5&31]; instruction>>22 == str && page != 0 {
			addrs = append(addrs, page+uint64(instruction>>10&0xfff)*wordSize)
		}
	}
	return addrs
}

// reseedMuslRand undoes draws until the state has 32 bits, as srand leaves it.
func reseedMuslRand(p *process, addr uint64) {
	if !p.spendRewinds(0) {
		return
	}
	state := p.Word(addr)
	mark := uint64(restoreMark[0])
	draws := 0
	for ; draws < additiveRewind && state>>32 != 0 && state>>32 != mark; draws++ {
		state = (state - 1) * muslInverse
	}
	p.spendRewinds(draws / twisterWords)
	switch {
	case draws == additiveRewind:
		p.unproven("musl's rand, whose state cannot be traced to a seed")
	case state>>32 == mark || p.isFromClock(uint32(state)+1):
		p.patch(random(wordSize, addr).masked(bytes64(math.MaxUint32), bytes64(mark<<32)))
	}
}

// muslRandomRewind is less than glibc's, because each position in the table has to be tried.
const muslRandomRewind = 1 << 24

// reseedMuslRandom handles an additive generator like glibc's. Its position is in variables that cannot be found.
func reseedMuslRandom(p *process, table uint64) {
	now := additive(p.record(table, additiveSize).uint32s(additiveWords))
	for limit := 1 << 8; limit <= muslRandomRewind; limit <<= 4 {
		for rear := range additiveWords {
			state := now
			seeding, draws := state.trace(rear, limit, (*additive).isSeededByMusl)
			if !p.spendRewinds(1 + draws/twisterWords) {
				return
			}
			if seeding == seedingNotFound {
				continue
			}
			if seeding == seedingByRestore || p.isFromClock(state.muslSeed()) {
				p.patch(markedAtAnyPosition(table))
			}
			return
		}
	}
	p.unproven("musl's random, whose state cannot be traced to a seed")
}

// markedAtAnyPosition is a table whose mark outlasts the way back to the first position. That
// way can take only one word from the mark, so this word is zero.
func markedAtAnyPosition(table uint64) site {
	const taken = additiveWords + 1 - additiveDistance
	s := markedState(additiveSize, table)
	s.And = append(s.And, bytes.Repeat([]byte{0xff}, 4*taken-len(s.And))...)
	s.And = append(s.And, bytes32(0)...)
	return s
}

//go:norace
func (a *additive) isSeededByMusl() bool {
	state := uint64(a.muslSeed())*muslMultiplier + 1
	for _, word := range a[1:] {
		state = state*muslMultiplier + 1
		if word != uint32(state>>32) {
			return false
		}
	}
	return true
}

// muslSeed returns the seed, if the table is as it was seeded. Each word is the upper half of a state. The rows are
// a reduced basis of the lattice (x, y, x·a² + y·a³ mod 2⁶⁴) for the multiplier a. So no row's sum
// overflows, and the weights cancel the lower halves, which are not known.
//
//go:norace
func (a *additive) muslSeed() uint32 {
	const firstOffset = muslMultiplier + 1
	const secondOffset = (firstOffset*muslMultiplier + 1) % (1 << 64)
	first := int64(uint64(a[1])<<32 - firstOffset)
	second := int64(uint64(a[2])<<32 - secondOffset)
	sum := 5506431493078*float64(-1668120*first+955013*second) +
		5099793243539*float64(1109990*first-1537026*second) +
		1503888931250*float64(2343703*first+1715420*second)
	return uint32(int64(math.Round(sum / (1 << 64))))
}
