package reseed

import "encoding/binary"

const wordSize = 8

// A record is a copy of some memory. What lies outside it reads as zero.
type record []byte

// record copies size bytes at addr. It returns nil if they cannot be read.
func (p *process) record(addr uint64, size int) record {
	content := make(record, size)
	if !p.Read(addr, content) {
		return nil
	}
	return content
}

func (r record) word(offset int) uint64 {
	if offset < 0 || offset+8 > len(r) {
		return 0
	}
	return binary.NativeEndian.Uint64(r[offset:])
}

func (r record) uint32(offset int) uint32 {
	if offset < 0 || offset+4 > len(r) {
		return 0
	}
	return binary.NativeEndian.Uint32(r[offset:])
}

// words copies the whole words. A loop over much memory reads them in place instead.
func (r record) words() []uint64 {
	words := make([]uint64, len(r)/wordSize)
	for i := range words {
		words[i] = r.word(i * wordSize)
	}
	return words
}

func (r record) uint32s(count int) []uint32 {
	values := make([]uint32, count)
	for i := range values {
		values[i] = r.uint32(4 * i)
	}
	return values
}

// writable reports whether addr is in memory that the process alone can write.
func (p *process) writable(addr uint64) bool {
	area, ok := p.AreaAt(addr)
	return ok && area.Private && area.Writable()
}

func (p *process) mapped(addr uint64) bool {
	_, ok := p.AreaAt(addr)
	return ok
}
