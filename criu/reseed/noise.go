package reseed

import (
	"math/bits"
	"slices"
)

// These tests tell random bytes from other data.

// isNoise reports whether no byte is far more frequent than chance would make it. Random
// bytes fail less than once in ten million times, and pointers, counters and padding nearly always.
func isNoise(data []byte) bool {
	var counts [256]int
	for _, b := range data {
		counts[b]++
		if counts[b] > 7+len(data)/56 {
			return false
		}
	}
	return len(data) > 0
}

// isEven reports whether each byte is as frequent as any other, as in a cipher's or a checksum's table.
func isEven(data []byte) bool {
	var counts [256]int
	for _, b := range data {
		counts[b]++
	}
	return slices.Min(counts[:]) == slices.Max(counts[:])
}

// isDense is true of all but one in a hundred million random words, and of no pointer or count.
func isDense(word uint64) bool {
	ones := bits.OnesCount64(word)
	return ones >= 9 && ones <= 55 && word>>36 != 0
}

func countRandomWords(content record) (count int) {
	for offset := 0; offset < len(content); offset += wordSize {
		if looksRandom(content.word(offset)) {
			count++
		}
	}
	return count
}

// looksRandom tells a random word from a counter or a pointer. It is wrong about one random word in some billions.
func looksRandom(word uint64) bool { return word>>32 != 0 && bits.OnesCount64(word) >= 8 }
