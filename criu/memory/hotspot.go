package memory

import (
	"encoding/binary"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/criu/image"
)

// HotSpot describes its own structures to debuggers, in a table in libjvm's data. An entry is six
// words: the names of a type, of a field and of its type; whether it is static; its offset; its address.
const (
	vmEntrySize    = 6 * image.WordSize
	vmEntryOffset  = 4 * image.WordSize
	vmEntryAddress = 5 * image.WordSize
)

// These are several times what libjvm takes, and bound what a file that is named like it can cost.
const maxLibjvmSegments, maxLibjvmData, maxLibraryReads = 16, 8 << 20, 1 << 20

// hotspotHeap returns the range that a HotSpot JVM has reserved for its objects, or an empty one.
//
// HotSpot grows and shrinks that by mapping over it, never by mremap. It discards pages only to move
// them between NUMA nodes, and clears each object as it allocates it.
func hotspotHeap(p process) image.Range {
	jvm := libjvm{p, p.libraries(func(name string) bool { return name == "libjvm.so" })}
	if len(jvm.segments) > maxLibjvmSegments {
		return image.Range{}
	}
	slot, found := jvm.field("Universe", "_collectedHeap", vmEntryAddress)
	if !found {
		return image.Range{}
	}
	reserved, hasReserved := jvm.field("CollectedHeap", "_reserved", vmEntryOffset)
	startField, hasStart := jvm.field("MemRegion", "_start", vmEntryOffset)
	sizeField, hasSize := jvm.field("MemRegion", "_word_size", vmEntryOffset)
	region := p.word(slot) + reserved
	start := p.word(region + startField)
	heap := image.Range{Start: start, End: start + p.word(region+sizeField)*image.WordSize}
	valid := start != 0 && start <= heap.End && (start|heap.End)%image.PageSize == 0
	if !hasReserved || !hasStart || !hasSize || !valid || !suitsMapping(p, heap) {
		return image.Range{}
	}
	return heap
}

// suitsMapping wants VMAs without a gap. A JVM that has asked for huge pages would never get them in a file mapping.
func suitsMapping(p process, s image.Range) bool {
	var covered uint64
	for _, area := range p.AreasWithin(s) {
		if area.Advised(unix.MADV_HUGEPAGE) {
			return false
		}
		covered += s.Intersect(area.Range).Size()
	}
	return covered == s.Size()
}

type libjvm struct {
	p        process
	segments []image.Area
}

// field returns one word of the table's entry for a field. The table has been relocated, and so is in the dump.
func (j libjvm) field(typeName, fieldName string, word int) (uint64, bool) {
	for _, s := range j.segments {
		for _, r := range j.p.dumped.Within(s.Intersect(image.Range{Start: s.Start, End: s.Start + maxLibjvmData})) {
			data := make([]byte, r.Size())
			if ok, _ := j.p.read(r.Start, data); !ok {
				return 0, false
			}
			for at := 0; at+vmEntrySize <= len(data); at += image.WordSize {
				entry := data[at:]
				// Few other structures have a flag after three pointers.
				hasFlag := binary.NativeEndian.Uint64(entry[3*image.WordSize:]) <= 1
				if hasFlag && j.isString(entry[image.WordSize:], fieldName) && j.isString(entry, typeName) {
					return binary.NativeEndian.Uint64(entry[word:]), true
				}
			}
		}
	}
	return 0, false
}

// isString reports whether a pointer leads to that text in the library's file.
func (j libjvm) isString(pointer []byte, text string) bool {
	addr := binary.NativeEndian.Uint64(pointer)
	if !slices.ContainsFunc(j.segments, func(s image.Area) bool { return s.Contains(addr) }) {
		return false
	}
	*j.p.libraryReads++
	return *j.p.libraryReads <= maxLibraryReads && j.p.CString(addr, len(text)+1) == text
}
