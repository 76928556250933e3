package memory

import (
	"encoding/binary"
	"path"
	"slices"

	"github.com/rekindle-dev/rekindle/criu/image"
)

// A process is a dumped one as an allocator's recogniser sees it: only the pages that are in the dump.
type process struct {
	*image.Process
	dumped image.Runs
	// libraryReads counts those of all processes.
	libraryReads *int
}

// read fills buf from addr. It reports false if those bytes were not dumped.
func (p process) read(addr uint64, buf []byte) (bool, error) {
	found := p.dumped.Within(image.Range{Start: addr, End: addr + uint64(len(buf))})
	if len(found) != 1 || found[0].Size() != uint64(len(buf)) {
		return false, nil
	}
	err := found[0].Read(addr, buf)
	return err == nil, err
}

// word is zero where nothing was dumped.
func (p process) word(addr uint64) uint64 {
	var buf [image.WordSize]byte
	_, _ = p.read(addr, buf[:]) // what cannot be read confirms nothing
	return binary.NativeEndian.Uint64(buf[:])
}

// apartFrom returns p as if the ranges had not been dumped. They are sorted, and do not overlap.
func (p process) apartFrom(ranges ...image.Range) process {
	var holes image.Runs
	for _, r := range ranges {
		holes = holes.Add(image.Run{Range: r})
	}
	p.dumped = p.dumped.Without(holes)
	return p
}

// libraries returns the private mappings of the files whose base name is wanted.
func (p process) libraries(wanted func(name string) bool) []image.Area {
	return slices.DeleteFunc(slices.Clone(p.Areas), func(a image.Area) bool { return !a.Private || !wanted(path.Base(a.Path)) })
}
