package reseed

import (
	"errors"
	"math"
	"slices"

	"github.com/rekindle-dev/rekindle/criu/image"
)

// Each native context has a generator for Math.random, and a cache of its outputs. On its first use, it
// takes a seed from its isolate's generator. So a clone gets unused contexts, and new generators in its isolates.

// xorshift is the state of xorshift128+, which both of them are.
type xorshift struct{ s0, s1 uint64 }

func (x xorshift) next() xorshift {
	mixed := x.s0 ^ x.s0<<23
	return xorshift{x.s1, mixed ^ mixed>>17 ^ x.s1 ^ x.s1>>26}
}

// gave reports whether a number is this state's output. That is the first word up to V8 13, and the sum later.
func (x xorshift) gave(bits uint64) bool {
	const precision = 0x1p-51
	number := math.Float64frombits(bits)
	near := func(word uint64) bool { return math.Abs(float64(word)*0x1p-64-number) < precision }
	return near(x.s0) || near(x.s0+x.s1)
}

// A mathRandom is three slots of a native context: the number of unused outputs, the state and the cache.
type mathRandom struct {
	indexSlot       uint64
	index           int
	context, holder v8Object
	state           xorshift
	first, last     uint64
}

const mathRandomCache = 64

func (v *v8) reseedMathRandom() error {
	seed, ok := v.seedFlag()
	if !ok {
		return errV8Layout
	}
	var generators []mathRandom
	for _, context := range v.nativeContexts {
		generator, ok := v.mathRandomOf(context)
		if !ok {
			return errV8Layout
		}
		generators = append(generators, generator)
	}
	if seed != 0 {
		return checkSeeded(generators, seed)
	}
	for _, generator := range generators {
		if err := v.reset(generator); err != nil {
			return err
		}
	}
	return v.reseedIsolates()
}

// seedFlag reads --random-seed from V8's table of flags, whose entries start with a type, a name and the value's address.
func (v *v8) seedFlag() (int32, bool) {
	const intFlag, wanted, maxData = 2, "random_seed\x00", 64 << 20
	for _, segment := range v.module.data() {
		data := v.record(segment.Start&^(wordSize-1), int(min(segment.Size(), maxData)))
		for offset := 0; offset < len(data); offset += wordSize {
			name := data.word(offset + wordSize)
			if data.uint32(offset) == intFlag && v.module.contains(name) && string(v.record(name, len(wanted))) == wanted {
				value := v.record(data.word(offset+2*wordSize), 4)
				return int32(value.uint32(0)), value != nil
			}
		}
	}
	return 0, false
}

func (v *v8) mathRandomOf(context v8Object) (mathRandom, bool) {
	slots := v.slots(context, maxNativeSlots)
	for offset := 0; offset < len(slots); offset += wordSize {
		index := v8Integer(slots.word(offset))
		if index < 0 || index > mathRandomCache {
			continue
		}
		holder, ok := v.objectOfType(slots.word(offset+wordSize), v.layout.byteArray)
		if !ok || v.length(holder) != 2*wordSize {
			continue
		}
		cache, ok := v.objectOfType(slots.word(offset+2*wordSize), v.layout.doubleArray)
		if !ok || v.length(cache) != mathRandomCache {
			continue
		}
		return mathRandom{
			indexSlot: context.slot(offset / wordSize),
			index:     index,
			context:   context,
			holder:    holder,
			state:     xorshift{v.word(holder.slot(0)), v.word(holder.slot(1))},
			first:     v.word(cache.slot(0)),
			last:      v.word(cache.slot(mathRandomCache - 1)),
		}, true
	}
	return mathRandom{}, false
}

// reset makes a generator unused, as V8 does for a snapshot of its own.
func (v *v8) reset(g mathRandom) error {
	if v.isRefilling(g) || v.isDrawing(g) {
		return errors.New("which the freeze stopped in the middle of Math.random")
	}
	used := g.state != xorshift{}
	if used && !g.state.gave(g.last) {
		return errV8Layout
	}
	if used || g.index != 0 {
		v.patch(fixed64(g.indexSlot, 0), fixed(g.holder.slot(0), make([]byte, 2*wordSize)))
	}
	return nil
}

// isRefilling reports whether a thread has the state in its registers, from where it would write it back in every clone.
func (v *v8) isRefilling(g mathRandom) bool {
	if g.index != 0 {
		return false
	}
	if g.state != (xorshift{}) && g.state.next().gave(g.first) {
		return true
	}
	pointsAtState := func(register uint64) bool { return uint64(g.holder) <= register && register < g.holder.slot(2) }
	return slices.ContainsFunc(v.threads, func(t image.Thread) bool { return slices.ContainsFunc(t.Registers, pointsAtState) })
}

// isDrawing reports whether a thread has read the index. It would write that back, and so bring back the cache.
func (v *v8) isDrawing(g mathRandom) bool {
	if g.index <= 1 {
		return false
	}
	isIndex := func(register uint64) bool { return v8Integer(register) == g.index || v8Integer(register) == g.index-1 }
	for _, t := range v.threads {
		area, _ := v.AreaAt(t.PC)
		inV8 := area.Path == v.module.path
		if inV8 && slices.Contains(t.Registers, uint64(g.context)+1) && slices.ContainsFunc(t.Registers, isIndex) {
			return true
		}
	}
	return false
}

// maxReplay is about a second's work.
const maxReplay = 1 << 29

// checkSeeded makes sure that all generators follow from the seed. A program can set the flag after its first draw.
func checkSeeded(generators []mathRandom, seed int32) error {
	pending := map[xorshift]bool{}
	for _, g := range generators {
		pending[g.state] = true
	}
	delete(pending, xorshift{})
	state := xorshift{murmur64.mix(uint64(int64(seed))), murmur64.mix(^uint64(int64(seed)))}
	for step := 1; len(pending) > 0; step++ {
		if step > maxReplay {
			return errors.New("whose Math.random cannot be traced to its --random-seed")
		}
		state = state.next()
		if step%mathRandomCache == 0 {
			delete(pending, state)
		}
	}
	return nil
}

func (v *v8) reseedIsolates() error {
	budget := maxReplay
	for _, isolate := range v.isolates {
		addr, ok := proveGenerator(v.generatorCandidates(isolate), &budget)
		if !ok {
			return errors.New("whose seeds for Math.random cannot be traced")
		}
		v.patch(fixed64(addr, restoredSeed), random(2*wordSize, addr+wordSize))
	}
	return nil
}

// A generatorCandidate may be a RandomNumberGenerator: a seed, and a state.
type generatorCandidate struct {
	addr, seed      uint64
	state, replayed xorshift
}

func (v *v8) generatorCandidates(isolate uint64) (candidates []generatorCandidate) {
	isRandom := func(word uint64) bool { return looksRandom(word) && !v.mapped(word) }
	for _, addr := range v.isolateWords(isolate) {
		if addr%wordSize != 0 || !v.writable(addr) {
			continue
		}
		fields := v.record(addr, 3*wordSize)
		seed := fields.word(0)
		state := xorshift{fields.word(wordSize), fields.word(2 * wordSize)}
		if isRandom(state.s0) && isRandom(state.s1) {
			first := murmur64.mix(seed)
			candidates = append(candidates, generatorCandidate{addr, seed, state, xorshift{first, murmur64.mix(^first)}})
		}
	}
	return candidates
}

// proveGenerator returns the candidate whose seed leads to its state. All run side by side, as the others never get there.
func proveGenerator(candidates []generatorCandidate, budget *int) (uint64, bool) {
	for len(candidates) > 0 && *budget > 0 {
		for i := range candidates {
			c := &candidates[i]
			if c.seed == restoredSeed || c.replayed == c.state {
				return c.addr, true
			}
			c.replayed = c.replayed.next()
		}
		*budget -= len(candidates)
	}
	return 0, false
}
