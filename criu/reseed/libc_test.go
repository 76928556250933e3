package reseed

import (
	"bytes"
	"encoding/binary"
	"runtime"
	"slices"
	"strings"
	"testing"
)

// A cGenerator does to a crafted program's memory what the C library would.
type cGenerator struct {
	program craftedProgram
	seed    func(memory []byte, seed uint32)
	draw    func(memory []byte) uint64
	// fifth is the real library's first number after a seed of 5.
	fifth uint64
}

func muslRandom() cGenerator {
	const position = 2 * additiveSize
	return cGenerator{
		program: craftedProgram{data: muslFirstTable},
		fifth:   921235661,
		seed: func(memory []byte, seed uint32) {
			state := uint64(seed)
			for i := range additiveWords {
				state = state*muslMultiplier + 1
				copy(memory[4*i:], bytes32(uint32(state>>32)))
			}
			memory[0] |= 1
		},
		draw: func(memory []byte) uint64 {
			rear := int(memory[position])
			front := (rear + additiveDistance) % additiveWords
			sum := record(memory).uint32(4*front) + record(memory).uint32(4*rear)
			copy(memory[4*front:], bytes32(sum))
			memory[position] = byte((rear + 1) % additiveWords)
			return uint64(sum >> 1)
		},
	}
}

func muslRand() cGenerator {
	before := "\x48\xb8" + string(bytes64(muslMultiplier)) + "\x48\x0f\xaf\x05....\x48\x83\xc0\x01\x48\x89\x05"
	return cGenerator{
		program: craftedProgram{
			constants: before + "here\x48\xc1\xe8\x21\xc3",
			damage: func(file []byte) {
				operand := bytes.Index(file, []byte("here"))
				copy(file[operand:], bytes32(uint32(dataStart-codeStart-operand-4)))
			},
		},
		fifth: 816048218,
		seed:  func(memory []byte, seed uint32) { copy(memory, bytes64(uint64(seed-1))) },
		draw: func(memory []byte) uint64 {
			copy(memory, bytes64(record(memory).word(0)*muslMultiplier+1))
			return record(memory).word(0) >> 33
		},
	}
}

// rand48 has the bytes of after behind its state.
func rand48(program craftedProgram, after string) cGenerator {
	return cGenerator{
		program: program,
		fifth:   1127084414,
		seed: func(memory []byte, seed uint32) {
			copy(memory, bytes64(uint64(seed)<<16|rand48Seeded))
			copy(memory[rand48Size:], after)
		},
		draw: func(memory []byte) uint64 {
			state := (record(memory).word(0)*rand48Multiplier + rand48Increment) & rand48Mask
			copy(memory, bytes64(state)[:rand48Size])
			return state >> 17
		},
	}
}

func cGenerators() map[string]cGenerator {
	glibc := "\x00\x00\x00\x00\x00\x00\x0b\x00\x01\x00" + string(bytes64(rand48Multiplier))
	all := map[string]cGenerator{
		"musl's random":   muslRandom(),
		"musl's drand48":  rand48(craftedProgram{data: muslFirstRand48}, muslFirstRand48[rand48Size:]),
		"glibc's drand48": rand48(craftedProgram{}, glibc),
	}
	if runtime.GOARCH == "amd64" {
		all["musl's rand"] = muslRand()
	}
	return all
}

func (g cGenerator) after(seed uint32, draws int) []byte {
	memory := make([]byte, exportSize)
	g.seed(memory, seed)
	for range draws {
		g.draw(memory)
	}
	return memory
}

func (g cGenerator) find(t *testing.T, memory []byte) Findings {
	t.Helper()
	g.program.name = "app"
	g.program.memory = memory
	return g.program.find(t)
}

// clone returns the memory as a restore leaves it.
func (g cGenerator) clone(t *testing.T, memory []byte) []byte {
	t.Helper()
	found := g.find(t, memory)
	if len(found.Unproven) > 0 {
		t.Fatalf("refused: %q", found.Unproven)
	}
	patches, err := found.Patches()
	must(t, err)
	memory = slices.Clone(memory)
	for _, patch := range patches {
		copy(memory[patch.Addr-dataStart:], patch.Data)
	}
	return memory
}

func TestCGeneratorsAreReseededOnlyIfSeededFromTheClock(t *testing.T) {
	now := uint32(craftedFreeze.Unix())
	for name, g := range cGenerators() {
		t.Run(name, func(t *testing.T) {
			if got := g.draw(g.after(5, 0)); got != g.fifth {
				t.Fatalf("the test's generator gives %d, and the library's %d", got, g.fifth)
			}
			for _, c := range []struct {
				seed     uint32
				draws    int
				reseeded bool
			}{
				{now, 0, true},
				{now, 30, true},
				{now ^ craftedPID, 200_000, true},
				{now ^ craftedPID<<16 ^ 999, 1000, true}, // nginx
				{1, 0, false},
				{42, 200_000, false},
				{123456789, 30, false},
				{1<<32 - 1, 1000, false},
			} {
				// The second round is the capture of a clone.
				source := g.after(c.seed, c.draws)
				for round := range 2 {
					clone := g.clone(t, source)
					if differs := g.draw(slices.Clone(clone)) != g.draw(source); differs != c.reseeded {
						t.Errorf("%+v, round %d: reseeded = %v", c, round, differs)
					}
					for range 62 {
						g.draw(clone)
					}
					source = clone
				}
			}
		})
	}
}

func TestRand48WithoutASeedKeepsItsSequence(t *testing.T) {
	g := cGenerators()["musl's drand48"]
	memory := append([]byte(muslFirstRand48), 0)
	for range 20 {
		for range 1 << 16 {
			g.draw(memory)
		}
		if !bytes.Equal(g.clone(t, memory), memory) {
			t.Fatal("it was reseeded")
		}
	}
}

func TestMuslsRandomWithNoSeedInReachIsNamed(t *testing.T) {
	found := muslRandom().find(t, bytes.Repeat([]byte("no seed"), additiveWords))
	if !strings.Contains(strings.Join(found.Unproven, ""), "musl's random") {
		t.Errorf("findings = %+v", found)
	}
}

func TestStoreIsDecodedOnARM64(t *testing.T) {
	var srand []byte
	// adrp x1, 0x61000 further; sub w0, w0, #1; str x0, [x1, #0x7a8]; ret
	for _, instruction := range []uint32{0xb0000301, 0x51000400, 0xf903d420, 0xd65f03c0} {
		srand = binary.LittleEndian.AppendUint32(srand, instruction)
	}
	if got := storedByARM64(0x4bb50, srand); !slices.Equal(got, []uint64{0xac7a8}) {
		t.Errorf("addresses = %#x", got)
	}
}
