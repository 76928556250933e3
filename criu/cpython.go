package criu

import (
	"encoding/binary"
	"strings"
)

// CPython keeps small objects in pools, which it cuts from arenas of 64. A pool begins with four
// words, and then its arena's index, its size class, the next block's offset, and the last one's.
// An arena's record is six words: its address, that of its next pool, and its free and total pools.
const (
	poolsPerArena   = 64
	poolHeaderSize  = 48
	poolSizeClasses = 32
	poolAlignment   = 16
	arenaRecordSize = 6 * wordSize
)

// A pool has 16 KiB since Python 3.10, and had 4 before.
var poolSizes = []uint64{16 << 10, 4 << 10}

// cpythonArenas returns the pools that are in use in CPython's arenas. It maps an arena and unmaps
// it whole, does nothing else to its pages, and clears what must be zero itself.
//
// Data can look like a pool. So each must also be where the interpreter's table of arenas has it.
func cpythonArenas(p *process, libraries libraries) []span {
	if len(libraries.areas(p, func(name string) bool { return strings.HasPrefix(strings.TrimPrefix(name, "lib"), "python") })) == 0 {
		return nil
	}
	for _, poolSize := range poolSizes {
		if arenas := findPools(p, poolSize); len(arenas) > 0 {
			return confirmArenas(p, arenas, poolSize)
		}
	}
	return nil
}

// An arena is a series of pools that name the same index in the table.
type arena struct {
	span
	index uint64
}

func findPools(p *process, poolSize uint64) (arenas []arena) {
	for _, stretch := range anonymousStretches(p) {
		for _, r := range p.dumped.within(stretch) {
			for addr := alignUp(r.start, poolSize); addr < r.end; addr += poolSize {
				index, ok := poolAt(p, addr, poolSize)
				if n := len(arenas); ok && n > 0 && arenas[n-1].index == index && arenas[n-1].end == addr {
					arenas[n-1].end += poolSize
				} else if ok {
					arenas = append(arenas, arena{span{addr, addr + poolSize}, index})
				}
			}
		}
	}
	return arenas
}

func alignUp(addr, size uint64) uint64 { return (addr + size - 1) &^ (size - 1) }

func poolAt(p *process, addr, poolSize uint64) (arena uint64, ok bool) {
	var header [poolHeaderSize]byte
	if ok, _ := p.read(addr, header[:]); !ok {
		return 0, false
	}
	field := func(i int) uint64 { return uint64(binary.NativeEndian.Uint32(header[4*wordSize+4*i:])) }
	class, next, last, free := field(1), field(2), field(3), binary.NativeEndian.Uint64(header[wordSize:])
	block := (class + 1) * poolAlignment
	return field(0), class < poolSizeClasses && last == poolSize-block && next <= poolSize && next >= poolHeaderSize && (next-poolHeaderSize)%block == 0 &&
		(free == 0 || free-addr < poolSize)
}

// confirmArenas searches memory for a record, which shows where its table begins. Tables that realloc
// has left behind may come first, so the one that confirms most arenas counts.
func confirmArenas(p *process, arenas []arena, poolSize uint64) (best []span) {
	const mostTables, mostCandidates, block = 16, 1 << 18, 1 << 20
	byStart, pools := map[uint64]arena{}, []span{}
	for _, a := range arenas {
		byStart[a.start], pools = a, append(pools, a.span)
	}
	buffer, tables, candidates := make([]byte, block), map[uint64]bool{}, 0
	for _, r := range p.apartFrom(pools...).dumped {
		for from := r.start; from < r.end; from += block {
			data := buffer[:min(block, r.end-from)]
			if ok, _ := p.read(from, data); !ok {
				return best
			}
			for at := 0; at+2*wordSize <= len(data); at += wordSize {
				address, next := binary.NativeEndian.Uint64(data[at:]), binary.NativeEndian.Uint64(data[at+wordSize:])
				if next-address-1 >= poolsPerArena*poolSize || (address|next)&(pageSize-1) != 0 {
					continue
				}
				a, record := byStart[alignUp(address, poolSize)], from+uint64(at)
				table := record - a.index*arenaRecordSize
				if a.end != next || tables[table] {
					continue
				}
				if candidates++; recordMatches(p, record, a.span, poolSize) {
					tables[table] = true
					if confirmed := inTable(p, table, arenas, poolSize); len(confirmed) > len(best) {
						best = confirmed
					}
				}
				if len(best) == len(arenas) || len(tables) == mostTables || candidates == mostCandidates {
					return best
				}
			}
		}
	}
	return best
}

func inTable(p *process, table uint64, arenas []arena, poolSize uint64) (confirmed []span) {
	for _, a := range arenas {
		if recordMatches(p, table+a.index*arenaRecordSize, a.span, poolSize) {
			confirmed = append(confirmed, a.span)
		}
	}
	return confirmed
}

// recordMatches reports whether an arena's record has exactly these pools cut from it.
func recordMatches(p *process, record uint64, pools span, poolSize uint64) bool {
	address, total := p.word(record), p.word(record+2*wordSize)>>32
	want := uint64(poolsPerArena)
	if address != pools.start {
		want-- // aligning the first pool costs one
	}
	return address%pageSize == 0 && pools.start-address < poolSize && p.word(record+wordSize) == pools.end && total == want
}
