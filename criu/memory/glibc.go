package memory

import (
	"encoding/binary"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/criu/image"
)

// glibc's malloc gives a large request a mapping of its own. The mapping starts with two words:
// the header's offset in the mapping, and the chunk's size with flags in the low bits.
const (
	chunkHeaderSize = 16
	chunkFlagBits   = 15
	chunkIsMmapped  = 2
)

// chunk is one such mapping.
type chunk struct {
	image.Range
	// pageAligned is set when the program asked for memory on a page boundary.
	pageAligned bool
	// padded is set for the encoding of glibc 2.43, whose size leaves out one header.
	padded bool
}

// glibcRegions returns the large allocations of glibc's malloc that are safe to map. free unmaps
// them whole, and no later allocation reuses their pages.
//
// Data can look like a header, so the search must agree with malloc's own count of its mappings
// and their bytes. If it does not, nothing is mapped.
func glibcRegions(p process) ([]image.Range, error) {
	chunks, err := findChunks(p)
	if err != nil || len(chunks) == 0 {
		return nil, err
	}
	confirmed, err := mallocConfirms(p, chunks)
	if err != nil || !confirmed {
		return nil, err
	}
	var regions []image.Range
	for _, c := range chunks {
		if !c.pageAligned && !managedByProgram(p, c) {
			// With its first page anonymous the chunk spans two VMAs. mremap refuses to grow
			// that, and realloc copies instead of extending the file mapping.
			regions = append(regions, image.Range{Start: c.Start + image.PageSize, End: c.End})
		}
	}
	return regions, nil
}

// managedByProgram reports whether the program has changed the protection of a chunk's pages or
// given advice on them. Like one that aligns them, it may go on to discard them.
func managedByProgram(p process, c chunk) bool {
	const hugePageAdvice = 1<<unix.MADV_HUGEPAGE | 1<<unix.MADV_NOHUGEPAGE
	for _, area := range p.AreasWithin(c.Range) {
		if area.Prot != unix.PROT_READ|unix.PROT_WRITE || area.VMA.GetMadv()&^hugePageAdvice != 0 {
			return true
		}
	}
	return false
}

// findChunks looks for a header at the start of each dumped page that no earlier chunk covers.
// The kernel merges neighbouring mappings, so a VMA's bounds say nothing.
func findChunks(p process) ([]chunk, error) {
	var chunks []chunk
	for _, stretch := range anonymousStretches(p) {
		addr := stretch.Start
		for _, r := range p.dumped.Within(stretch) {
			for addr = max(addr, r.Start); addr < r.End; {
				c, ok, err := chunkAt(p, addr)
				if err != nil {
					return nil, err
				}
				if ok && c.End <= stretch.End {
					chunks = append(chunks, c)
					addr = c.End
				} else {
					addr += image.PageSize
				}
			}
		}
	}
	return chunks, nil
}

// anonymousStretches joins adjacent anonymous VMAs: madvise and mprotect split a chunk over several.
func anonymousStretches(p process) []image.Range {
	var stretches []image.Range
	for _, area := range p.Areas {
		if area.VMA.GetStatus() != image.VMARegular|image.VMAAnonPrivate {
			continue
		}
		n := len(stretches)
		if n > 0 && stretches[n-1].End == area.Start {
			stretches[n-1].End = area.End
		} else {
			stretches = append(stretches, area.Range)
		}
	}
	return stretches
}

func chunkAt(p process, base uint64) (chunk, bool, error) {
	first, ok, err := headerAt(p, base, 0)
	if err != nil || !ok {
		return chunk{}, false, err
	}
	// memalign writes a second header before the aligned address. From then on realloc keeps
	// only that one up to date.
	for alignment := uint64(2 * chunkHeaderSize); alignment != 0 && alignment <= first.Size(); alignment *= 2 {
		aligned := (base + chunkHeaderSize + alignment - 1) &^ (alignment - 1)
		second, ok, err := headerAt(p, base, aligned-chunkHeaderSize-base)
		if err != nil || ok {
			second.pageAligned = aligned%image.PageSize == 0
			return second, ok, err
		}
	}
	return first, true, nil
}

func headerAt(p process, base, offset uint64) (chunk, bool, error) {
	var header [chunkHeaderSize]byte
	if ok, err := p.read(base+offset, header[:]); !ok {
		return chunk{}, false, err
	}
	sizeWord := binary.NativeEndian.Uint64(header[8:])
	if binary.NativeEndian.Uint64(header[:8]) != offset || sizeWord&chunkFlagBits != chunkIsMmapped {
		return chunk{}, false, nil
	}
	c := chunk{Range: image.Range{Start: base, End: base + offset + sizeWord&^chunkFlagBits}}
	if c.End%image.PageSize == image.PageSize-chunkHeaderSize {
		c.End += chunkHeaderSize
		c.padded = true
	}
	return c, c.End%image.PageSize == 0 && c.End > base+offset, nil
}

// mallocStats are the part of glibc's malloc_par that counts mapped chunks.
type mallocStats struct {
	count, limit, peakCount, fixedThreshold uint32
	bytes, peakBytes                        uint64
}

const mallocStatsSize = 36

// statsAt reads data[at:] as mallocStats. The 64-bit fields follow at the next multiple of 8.
func statsAt(data []byte, at int) mallocStats {
	order := binary.NativeEndian
	wide := (at + 16 + 7) &^ 7
	return mallocStats{
		count: order.Uint32(data[at:]), limit: order.Uint32(data[at+4:]),
		peakCount: order.Uint32(data[at+8:]), fixedThreshold: order.Uint32(data[at+12:]),
		bytes: order.Uint64(data[wide:]), peakBytes: order.Uint64(data[wide+8:]),
	}
}

func (m mallocStats) accountsFor(count int, bytes, drift uint64) bool {
	return int(m.count) == count && m.peakCount >= m.count && m.limit >= m.count && m.fixedThreshold <= 1 &&
		m.bytes >= bytes && m.bytes-bytes <= drift && m.peakBytes >= m.bytes
}

// mallocConfirms searches libc's writable data for statistics of exactly these chunks. libc exports
// no symbol for them.
func mallocConfirms(p process, chunks []chunk) (bool, error) {
	var bytes, drift uint64
	for _, c := range chunks {
		bytes += c.Size()
		if c.padded {
			// With this encoding each mremap counts one header too many.
			drift = minRegionSize - chunkHeaderSize
		}
	}
	for _, s := range slices.DeleteFunc(p.libraries(isLibc), func(a image.Area) bool { return !a.Writable() }) {
		for _, r := range p.dumped.Within(s.Range) {
			data := make([]byte, min(r.Size(), maxLibcData))
			if _, err := p.read(r.Start, data); err != nil {
				return false, err
			}
			for at := 0; at+mallocStatsSize <= len(data); at += 4 {
				if statsAt(data, at).accountsFor(len(chunks), bytes, drift) {
					return true, nil
				}
			}
		}
	}
	return false, nil
}

// maxLibcData is far above libc's two pages, and bounds what a file that is named like it can cost.
const maxLibcData = 1 << 20

func isLibc(name string) bool { return name == "libc.so.6" || strings.HasPrefix(name, "libc-2.") }
