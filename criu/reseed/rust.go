package reseed

import (
	"bytes"
	"slices"
)

// findRust refuses the crate rand's ThreadRng. Rust leaves the order of fields to the compiler, so it is not reseeded.
//
// Many libraries link it and never draw. In the versions below, a thread's generator is made at its
// first draw and shows by its threshold for reseeding, so those are refused only then.
func findRust(p *process) {
	var detectable []*module
	for _, m := range p.modules {
		texts := m.texts[textRustThread]
		if slices.ContainsFunc(texts, isOtherRandVersion) {
			p.unproven(rustThreadRng, m.name())
		} else if len(texts) > 0 {
			detectable = append(detectable, m)
		}
	}
	if len(detectable) == 0 {
		return
	}
	p.findWordsWhere([]uint64{rustThreshold}, isThreadRng, func(generators []match) {
		if len(generators) == 0 {
			return
		}
		for _, m := range detectable {
			p.unproven(rustThreadRng, m.name())
		}
	})
}

const (
	rustThreadRng = "the ThreadRng of Rust's rand (%s)"
	rustThreshold = 64 << 10
)

func isOtherRandVersion(t text) bool {
	return !bytes.Contains(t.before, []byte("rand-0.8.")) && !bytes.Contains(t.before, []byte("rand-0.9."))
}

// isThreadRng wants the bytes left until the threshold next to it, in whole batches, and a ChaCha key nearby.
func isThreadRng(word func(offset int) uint64) bool {
	const batch, nearby, keyWords = 256, 10 * wordSize, 4
	isCountdown := func(left uint64) bool { return left <= rustThreshold && left%batch == 0 }
	if !isCountdown(word(wordSize)) && !isCountdown(word(-wordSize)) {
		return false
	}
	run := 0
	for offset := -nearby; offset <= nearby && run < keyWords; offset += wordSize {
		if isDense(word(offset)) {
			run++
		} else {
			run = 0
		}
	}
	return run == keyWords
}
