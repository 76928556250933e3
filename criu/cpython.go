package criu

import (
	"encoding/binary"
	"maps"
	"slices"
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

// findPools returns the first series of pools for each arena's index.
func findPools(p *process, poolSize uint64) map[uint64]span {
	arenas := map[uint64]span{}
	for _, stretch := range anonymousStretches(p) {
		for _, r := range p.dumped.within(stretch) {
			for addr := (r.start + poolSize - 1) &^ (poolSize - 1); addr < r.end; addr += poolSize {
				index, ok := poolAt(p, addr, poolSize)
				if pools, known := arenas[index]; ok && !known {
					arenas[index] = span{addr, addr + poolSize}
				} else if ok && pools.end == addr {
					arenas[index] = span{pools.start, addr + poolSize}
				}
			}
		}
	}
	return arenas
}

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

// confirmArenas searches for the table by the arena with the highest index. Tables that realloc has left behind may show up first.
func confirmArenas(p *process, arenas map[uint64]span, poolSize uint64) (best []span) {
	const mostTables, block = 16, 1 << 20
	highest := slices.Max(slices.Collect(maps.Keys(arenas)))
	var pools runs
	for _, s := range arenas {
		pools = append(pools, run{span: s})
	}
	pools.sort()
	buffer, tables, first := make([]byte, block), 0, arenas[highest].start
	for _, r := range p.dumped.without(pools) {
		for from := r.start; from < r.end; from += block {
			data := buffer[:min(block, r.end-from)]
			if ok, _ := p.read(from, data); !ok {
				return best
			}
			for at := 0; at < len(data); at += wordSize {
				record := from + uint64(at)
				if first-binary.NativeEndian.Uint64(data[at:]) >= poolSize || !recordMatches(p, record, arenas[highest], poolSize) {
					continue
				}
				if confirmed := inTable(p, record-highest*arenaRecordSize, arenas, poolSize); len(confirmed) > len(best) {
					best = confirmed
				}
				if tables++; len(best) == len(arenas) || tables == mostTables {
					return best
				}
			}
		}
	}
	return best
}

func inTable(p *process, table uint64, arenas map[uint64]span, poolSize uint64) (confirmed []span) {
	for index, pools := range arenas {
		if recordMatches(p, table+index*arenaRecordSize, pools, poolSize) {
			confirmed = append(confirmed, pools)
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
