package reseed

import (
	"bytes"
	"encoding/binary"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/rekindle-dev/rekindle/criu/hotspot"
	"github.com/rekindle-dev/rekindle/criu/image"
)

// Java's generators do not record who seeded them. So their states are traced back to the values that the
// program could have given at every start: its literals, arguments and environment.

const (
	// maxSeeds bounds each list.
	maxSeeds = 1 << 17
	// maxSettingsSize bounds what is read of the arguments, and of the environment.
	maxSettingsSize = 1 << 20
	maxSeedSize     = 512
)

// javaSeeds are sorted, and have no duplicates.
type javaSeeds struct {
	// likely are the numbers in the classes that name a generator, in the arguments and in the environment.
	likely []int64
	// possible are those in the program's other classes, and the hash codes of the texts below.
	possible []int64
	// texts are the strings and byte arrays from where the likely numbers come.
	texts []string
}

// programSeeds reads every class, so it waits until a generator needs it.
func (j *jvm) programSeeds() *javaSeeds {
	if j.seeds != nil {
		return j.seeds
	}
	generators := hotspot.NameSet{}
	for _, c := range j.Classes() {
		if isJavaGenerator(c) {
			generators.Add(c)
		}
	}
	// 0 and 1 have instructions of their own, and so are in no pool.
	likely := map[int64]bool{0: true, 1: true, 42: true}
	possible := map[int64]bool{}
	texts := map[string]bool{}
	for _, setting := range slices.Concat(j.settings(j.process.Arguments), j.settings(j.process.Environment)) {
		addSeeds(texts, setting)
		if number, err := strconv.ParseInt(setting, 10, 64); err == nil {
			addSeeds(likely, number)
		}
	}
	for _, c := range j.Classes() {
		if isOfJDK(c) {
			continue
		}
		pool := c.Pool()
		if !pool.Mentions(generators) {
			addSeeds(possible, pool.Numbers()...)
			continue
		}
		addSeeds(likely, pool.Numbers()...)
		addSeeds(texts, pool.Strings()...)
		c.EachMethod(func(code []byte) { addSeeds(texts, byteArrayLiterals(code)...) })
	}
	for text := range texts {
		addSeeds(possible, javaHashCode(text))
	}
	j.seeds = &javaSeeds{slices.Sorted(maps.Keys(likely)), slices.Sorted(maps.Keys(possible)), slices.Sorted(maps.Keys(texts))}
	return j.seeds
}

func addSeeds[T comparable](set map[T]bool, seeds ...T) {
	for _, seed := range seeds {
		if len(set) < maxSeeds {
			set[seed] = true
		}
	}
}

// settings returns the values in a block of strings: of each, what follows the first "=", or else all of it.
func (j *jvm) settings(block image.Range) []string {
	var values []string
	for setting := range bytes.SplitSeq(j.process.record(block.Start, int(min(block.Size(), maxSettingsSize))), []byte{0}) {
		value := string(setting[bytes.IndexByte(setting, '=')+1:])
		if len(value) <= maxSeedSize {
			values = append(values, value)
		}
	}
	return values
}

// asBytes returns the likely seeds as SecureRandom.setSeed would be given them.
func (s *javaSeeds) asBytes() [][]byte {
	var seeds [][]byte
	for _, number := range s.likely {
		seeds = append(seeds, binary.LittleEndian.AppendUint64(nil, uint64(number)))
	}
	for _, text := range s.texts {
		seeds = append(seeds, []byte(text))
	}
	return seeds
}

func javaHashCode(text string) int64 {
	var hash int32
	for _, r := range text {
		hash = 31*hash + r
	}
	return int64(hash)
}

// The instructions into which javac turns new byte[] {...}.
const (
	opMinusOne  = 0x02
	opFive      = 0x08
	opPushByte  = 0x10
	opPushShort = 0x11
	opStoreByte = 0x54
	opDuplicate = 0x59
	opNewArray  = 0xbc
	typeByte    = 0x08
)

// byteArrayLiterals does not decode all instructions. An operand that it takes for one only adds a seed to try.
func byteArrayLiterals(code []byte) []string {
	var literals []string
	for {
		_, rest, found := bytes.Cut(code, []byte{opNewArray, typeByte})
		if !found {
			return literals
		}
		var literal []byte
		for len(literal) < maxSeedSize && bytes.HasPrefix(rest, []byte{opDuplicate}) {
			_, afterIndex := cutPush(rest[1:])
			value, afterValue := cutPush(afterIndex)
			if !bytes.HasPrefix(afterValue, []byte{opStoreByte}) {
				break
			}
			literal = append(literal, value)
			rest = afterValue[1:]
		}
		literals = append(literals, string(literal))
		code = rest
	}
}

// cutPush returns the low byte of the constant that code begins by pushing, and the code after that, or nil.
func cutPush(code []byte) (value byte, rest []byte) {
	switch {
	case len(code) >= 1 && opMinusOne <= code[0] && code[0] <= opFive:
		return code[0] - opMinusOne - 1, code[1:]
	case len(code) >= 2 && code[0] == opPushByte:
		return code[1], code[2:]
	case len(code) >= 3 && code[0] == opPushShort:
		return code[2], code[3:]
	}
	return 0, nil
}

// earlyMillis is the range of System.currentTimeMillis() in the container's first hour. A wider one would be hit by chance.
func (j *jvm) earlyMillis() image.Range {
	clock := j.process.life.in(time.Millisecond)
	clock.End = min(clock.End, clock.Start+uint64(time.Hour.Milliseconds()))
	return clock
}
