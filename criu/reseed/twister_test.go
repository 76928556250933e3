package reseed

import (
	"crypto/sha512"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

// seedByKey is init_by_array.
func (t *twister) seedByKey(key []uint32) {
	t.seedByWord(19650218)
	i := 1
	next := func() {
		if i++; i == twisterWords {
			t[0], i = t[twisterWords-1], 1
		}
	}
	for k := range twisterWords {
		j := k % len(key)
		t[i] = (t[i] ^ (t[i-1]^t[i-1]>>30)*1664525) + key[j] + uint32(j)
		next()
	}
	for range twisterWords - 1 {
		t[i] = (t[i] ^ (t[i-1]^t[i-1]>>30)*1566083941) - uint32(i)
		next()
	}
	t[0] = topBit
}

func (t *twister) advance(states int) {
	for n := range states * twisterWords {
		i := n % twisterWords
		y := t[i]&topBit | t[(i+1)%twisterWords]&^topBit
		t[i] = t[(i+twisterLag)%twisterWords] ^ y>>1 ^ -(y&1)&twisterPoly
	}
}

func TestTwisterIsTracedToItsSeed(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	for _, length := range []int{1, 2, 4, 32, longestKeyWords, twisterWords} {
		for _, states := range []int{0, 1, 50} {
			key := make([]uint32, length)
			for i := range key {
				key[i] = rng.Uint32()
			}
			var byKey, byWord twister
			byKey.seedByKey(key)
			byKey.advance(states)
			byWord.seedByWord(key[0])
			byWord.advance(states)
			if got, _ := byWord.trace(100); !slices.Equal(got.key, key[:1]) {
				t.Errorf("the word %d after %d states is traced to %+v", key[0], states, got)
			}
			if length == twisterWords {
				key = nil // as Python seeds itself
			}
			if got, _ := byKey.trace(100); !slices.Equal(got.key, key) {
				t.Errorf("a key of %d words after %d states is traced to %+v", length, states, got)
			}
		}
	}
}

func TestBytesAreReadFromAKey(t *testing.T) {
	for _, seed := range []string{"a", "four", "\x00\x00leading zeros", "\xff\xfe\xfd\xfc\xfb"} {
		sum := sha512.Sum512([]byte(seed))
		var key []uint32
		for number := new(big.Int).SetBytes(append([]byte(seed), sum[:]...)); number.Sign() > 0; number.Rsh(number, 32) {
			key = append(key, uint32(number.Uint64()))
		}
		if got := bytesBehind(key); string(got) != seed {
			t.Errorf("bytes = %q, want %q", got, seed)
		}
	}
	if got := bytesBehind(slices.Repeat([]uint32{42}, 20)); got != nil {
		t.Errorf("an integer gives the bytes %q", got)
	}
}

func TestSeedsFromTheClock(t *testing.T) {
	l := lifetimeOf(Dump{Started: craftedFreeze.Add(-time.Hour), Frozen: craftedFreeze})
	for seed, want := range map[uint64]bool{
		1_799_999_000:             true,
		1_799_999_000_123:         true,
		1_799_999_000_123_456_789: true,
		1<<60 + 1_799_999_000:     true, // Python's hash(1799999000.5)
		1_799_000_000:             false,
		42:                        false,
		0:                         false,
	} {
		if got := l.has(seed); got != want {
			t.Errorf("has(%d) = %t", seed, got)
		}
	}
}
