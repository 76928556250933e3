package reseed

import (
	"bytes"
	"crypto/sha512"
	"encoding/binary"
	"slices"
	"unicode"
	"unicode/utf8"
)

// An instance of this class is a header, the index of the next word, and a twister.
const (
	pyRandomClass = "_random.Random"
	pyRandomIndex = pyObjectSize
	pyRandomState = pyRandomIndex + 4
	pyRandomSize  = 2520
)

// pyRandomRewind is how far a generator is traced: 41 million words, or half as many floats. Left to itself, Python
// seeds with a key as long as the state, which leaves no pattern. So each such generator that is in use costs all of this.
const pyRandomRewind = 1 << 16

func (py *interpreter) reseedRandom(objects []pyObject) {
	unseeded := twins{}
	for _, object := range objects {
		if object.root.name != pyRandomClass {
			continue
		}
		if object.root.basicSize != pyRandomSize {
			py.unproven("Python's random, in a layout that is not known")
			return
		}
		fields := py.record(object.addr, pyRandomState+twisterSize)
		if fields == nil || fields.uint32(pyRandomIndex) > twisterWords {
			continue
		}
		state := fields[pyRandomState:]
		if py.ancestor(object.class, isSystemRandom) != nil {
			py.forgetGauss(object) // it asks the kernel, but keeps that value all the same
		} else if isNoise(state) && py.differsByStart(state) {
			unseeded.add(fields[pyRandomIndex:], markedState(twisterSize, object.addr+pyRandomState))
			py.skipRestoreMark(object.addr + pyRandomIndex)
			py.forgetGauss(object)
		}
	}
	py.patch(unseeded.sites()...)
}

func isSystemRandom(name string) bool { return name == "SystemRandom" }

// differsByStart reports whether each cold start gives a generator another seed.
func (py *interpreter) differsByStart(state []byte) bool {
	origin, ok := py.traceTwister(state, pyRandomRewind)
	if !ok {
		return false
	}
	if origin.seeding == seedingNotFound || origin.isFromClockOrRestore(py.life) {
		return true
	}
	seed := bytesBehind(origin.key)
	if len(seed) < shortestDrawnSeed || isPlainText(seed) {
		return false
	}
	if len(seed) == gunicornSeedSize && py.hasClass(gunicornClass) {
		return true
	}
	py.unproven("Python's random, seeded with %d bytes that may be a digest or come from os.urandom", len(seed))
	return false
}

const (
	shortestDrawnSeed = 4
	// Each worker of gunicorn calls random.seed(os.urandom(64)).
	gunicornClass, gunicornSeedSize = "Arbiter", 64
)

// bytesBehind returns the bytes or the string that a key was made from, if it was.
// Python appends their SHA-512, and reads the whole as one number.
func bytesBehind(key []uint32) []byte {
	const mostLeadingZeros = 8
	number := make([]byte, mostLeadingZeros)
	for _, word := range slices.Backward(key) {
		number = binary.BigEndian.AppendUint32(number, word)
	}
	end := len(number) - sha512.Size
	for start := min(end, mostLeadingZeros+3); start >= 0; start-- {
		if sha512.Sum512(number[start:end]) == [sha512.Size]byte(number[end:]) {
			return number[start:end]
		}
	}
	return nil
}

func isPlainText(text []byte) bool {
	return utf8.Valid(text) && !bytes.ContainsFunc(text, func(r rune) bool { return unicode.IsControl(r) && !unicode.IsSpace(r) })
}

// forgetGauss drops the second of the two values that gauss makes at a time.
func (py *interpreter) forgetGauss(object pyObject) {
	slot, ok := py.attributeSlot(object, "gauss_next")
	if !ok {
		py.unproven("Python's random, whose attributes are in a layout that is not known")
		return
	}
	if slot != 0 && py.classOf(py.Word(slot)).name == "float" {
		py.setNone(slot)
	}
}
