package reseed

import "encoding/binary"

// maxMatches bounds what one search for words can collect.
const maxMatches = 1 << 20

// A search is one finder's share in a pass over memory.
type search struct {
	subject string
	// A search has either visit, or values and their matches.
	visit   func(addr uint64, block []byte)
	values  []uint64
	matches []match
	then    func()
	failed  bool
}

// A match is an aligned word that has a wanted value.
type match struct{ addr, value uint64 }

// scan asks for a pass over the process's dumped, writable memory, and returns at once. All finders share that
// pass. visit gets blocks of whole pages, and then runs after the last one. It may ask for another pass.
func (p *process) scan(visit func(addr uint64, block []byte), then func()) {
	p.waiting = append(p.waiting, &search{subject: p.subject, visit: visit, then: then})
}

// findWords is a scan for the aligned words that have one of the values. It costs less, as one loop serves all finders.
func (p *process) findWords(values []uint64, then func([]match)) {
	s := &search{subject: p.subject, values: values}
	s.then = func() { then(s.matches) }
	p.waiting = append(p.waiting, s)
}

func (p *process) pass() error {
	searches := p.waiting
	p.waiting = nil
	words := newWordFilter(searches)
	err := p.Scan(func(addr uint64, block []byte) {
		words.collect(addr, block)
		for _, s := range searches {
			if s.visit != nil && !s.failed {
				s.failed = !p.guarded(s.subject, func() { s.visit(addr, block) })
			}
		}
	})
	if err != nil {
		return err
	}
	for _, s := range searches {
		if len(s.matches) == maxMatches {
			p.unproven("%s, with more than %d places that may be generators", s.subject, maxMatches)
		} else if !s.failed {
			p.guarded(s.subject, s.then)
		}
	}
	return nil
}

// A wordFilter rules out nearly every word by one look at a table, before the map is asked.
type wordFilter struct {
	possible [1 << filterBits]bool
	wanted   map[uint64][]*search
}

const filterBits = 14

func filterSlot(value uint64) uint64 { return value * 0x9e3779b97f4a7c15 >> (64 - filterBits) }

func newWordFilter(searches []*search) *wordFilter {
	f := &wordFilter{wanted: map[uint64][]*search{}}
	for _, s := range searches {
		for _, value := range s.values {
			if others := f.wanted[value]; len(others) == 0 || others[len(others)-1] != s {
				f.wanted[value] = append(others, s)
			}
			f.possible[filterSlot(value)] = true
		}
	}
	return f
}

func (f *wordFilter) collect(addr uint64, block []byte) {
	if len(f.wanted) == 0 {
		return
	}
	for rest := block; len(rest) >= wordSize; rest = rest[wordSize:] {
		value := binary.NativeEndian.Uint64(rest)
		if f.possible[filterSlot(value)] {
			f.add(match{addr + uint64(len(block)-len(rest)), value})
		}
	}
}

func (f *wordFilter) add(m match) {
	for _, s := range f.wanted[m.value] {
		if len(s.matches) < maxMatches {
			s.matches = append(s.matches, m)
		}
	}
}
