package reseed

import (
	"encoding/binary"
	"runtime"
	"slices"
)

// goCode is what a program's instructions tell of its seeds.
type goCode struct {
	// seedsAtRandom is set if one function both seeds a Source and reads the clock or crypto/rand.
	seedsAtRandom bool
	// literals has those of the seeds that an instruction loads.
	literals map[uint64]bool
}

// maxGoFunctions is some twenty times what kubelet has.
const maxGoFunctions = 1 << 21

// readCode reports false if the code is too large or its index is malformed.
func (g *goProgram) readCode(seeds map[uint64]bool) (goCode, bool) {
	if g.indexLength > maxGoFunctions || g.text.Size() > maxGoData {
		return goCode{}, false
	}
	seeders, entropy := g.functionsNamed(
		[]string{"math/rand.Seed", "math/rand.NewSource", "math/rand.newSource", "math/rand.(*Rand).Seed", goSourceSeed},
		// binary.Read is how a seed is usually taken from crypto/rand.Reader.
		[]string{"time.Now", "crypto/rand.Read", "crypto/rand.Int", "encoding/binary.Read"},
	)
	var decode decoder = decodeAMD64
	if runtime.GOARCH == "arm64" {
		decode = decodeARM64
	}
	code := goCode{literals: map[uint64]bool{}}
	onLiteral := func(value int64) {
		if seeds[goSeedOf(value)] {
			code.literals[goSeedOf(value)] = true
		}
	}
	for i := 0; i+1 < g.indexLength; i++ {
		start, end := g.functionStart(i), g.functionStart(i+1)
		if end < start || end > g.text.End {
			return goCode{}, false
		}
		var seeding, drawing bool
		decode(start, g.record(start, int(end-start)), onLiteral, func(target uint64) {
			seeding = seeding || slices.Contains(seeders, target)
			drawing = drawing || slices.Contains(entropy, target)
		})
		code.seedsAtRandom = code.seedsAtRandom || seeding && drawing
	}
	return code, true
}

// functionsNamed returns the addresses of two sets of functions.
func (g *goProgram) functionsNamed(first, second []string) (firstStarts, secondStarts []uint64) {
	for i := 0; i+1 < g.indexLength && len(firstStarts)+len(secondStarts) < len(first)+len(second); i++ {
		name := g.functionName(i)
		switch {
		case slices.Contains(first, name):
			firstStarts = append(firstStarts, g.functionStart(i))
		case slices.Contains(second, name):
			secondStarts = append(secondStarts, g.functionStart(i))
		}
	}
	return firstStarts, secondStarts
}

// A decoder visits the direct calls in code, and the integers that it loads.
type decoder func(start uint64, code []byte, onLiteral func(value int64), onCall func(target uint64))

// decodeAMD64 tries each byte as an opcode. What that adds by mistake is as good as random, and is rarely what is asked for.
func decodeAMD64(start uint64, code []byte, onLiteral func(int64), onCall func(uint64)) {
	const call, movToRegister, movSigned, registers, wide = 0xe8, 0xb8, 0xc7, 7, 0x48
	for at := 0; at+5 <= len(code); at++ {
		operand := binary.LittleEndian.Uint32(code[at+1:])
		switch {
		case code[at] == call:
			onCall(start + uint64(at+5) + uint64(int32(operand)))
		case code[at]&^registers == movToRegister:
			onLiteral(int64(operand))
			if at > 0 && code[at-1]&^1 == wide && at+9 <= len(code) {
				onLiteral(int64(binary.LittleEndian.Uint64(code[at+1:])))
			}
		case code[at] == movSigned:
			// The operand follows a register, or an address of up to three bytes.
			for from := at + 2; from <= at+4 && from+4 <= len(code); from++ {
				onLiteral(int64(int32(binary.LittleEndian.Uint32(code[from:]))))
			}
		}
	}
}

// decodeARM64 puts together the integers that are loaded in parts of 16 bits.
func decodeARM64(start uint64, code []byte, onLiteral func(int64), onCall func(uint64)) {
	const bl, movn, movz, movk = 0b100101, 0b00100101, 0b10100101, 0b11100101
	var registers [32]uint64
	for at := 0; at+4 <= len(code); at += 4 {
		instruction := binary.LittleEndian.Uint32(code[at:])
		if instruction>>26 == bl {
			onCall(start + uint64(at) + uint64(int32(instruction<<6)>>4))
			continue
		}
		register := &registers[instruction&31]
		shift := instruction >> 21 & 3 * 16
		part := uint64(uint16(instruction>>5)) << shift
		switch uint8(instruction >> 23) {
		case movn:
			*register = ^part
		case movz:
			*register = part
		case movk:
			*register = *register&^(0xffff<<shift) | part
		default:
			continue
		}
		onLiteral(int64(*register))
	}
}
