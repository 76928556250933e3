package reseed

import (
	"encoding/hex"
	"math/rand"
	"reflect"
	"slices"
	"testing"
	"unsafe"
)

func memoryOf(source rand.Source) record {
	return unsafe.Slice((*byte)(reflect.ValueOf(source).UnsafePointer()), goSourceSize)
}

func TestGoSourceIsTracedToItsSeed(t *testing.T) {
	cooked := goCookedTable()
	rng := rand.New(rand.NewSource(7))
	for round := range 60 {
		seed := []int64{0, -1, goLehmerModulus, rng.Int63(), -rng.Int63(), rng.Int63n(1000)}[round%6]
		draws := []int{0, 1, goSourceWords, rng.Intn(20000), rng.Intn(20000)}[round%5]
		source := rand.NewSource(seed)
		for range draws {
			source.Int63()
		}
		if got, _ := goSourceOf(memoryOf(source)).trace(cooked, 40); got != goSeedOf(seed) {
			t.Errorf("after %d draws from the seed %d: %d, want %d", draws, seed, got, goSeedOf(seed))
		}
		if got, _ := goSourceOf(memoryOf(source)).trace(cooked, draws/goSourceWords); got != 0 {
			t.Errorf("after %d draws, too few rounds gave the seed %d", draws, got)
		}
	}
}

// The code is the compiler's for f(20240101); f(-70000000); f(1234567890123).
func TestCallsAndLiteralsAreDecoded(t *testing.T) {
	for architecture, c := range map[string]struct {
		f, start uint64
		code     string
		decode   decoder
	}{
		"amd64": {0x47a740, 0x47a76e, "b8e5d63401e8c8ffffff48c7c080e2d3fb90e8bbffffff48b8cb04fb711f010000e8acffffff", decodeAMD64},
		"arm64": {0x84640, 0x84668, "a0dc9ad28026a0f2f4ffff97e0af8392607abff2f1ffff97609980d2603faef2e023c0f2edffff97", decodeARM64},
	} {
		code, err := hex.DecodeString(c.code)
		must(t, err)
		var calls []uint64
		var literals []int64
		onLiteral := func(value int64) { literals = append(literals, value) }
		c.decode(c.start, code, onLiteral, func(target uint64) { calls = append(calls, target) })
		if want := slices.Repeat([]uint64{c.f}, 3); !slices.Equal(calls, want) {
			t.Errorf("%s: calls = %#x, want %#x", architecture, calls, want)
		}
		for _, want := range []int64{20240101, -70000000, 1234567890123} {
			if !slices.Contains(literals, want) {
				t.Errorf("%s: %d is not among the literals %d", architecture, want, literals)
			}
		}
	}
}
