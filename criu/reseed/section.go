package reseed

import (
	"bytes"

	"github.com/rekindle-dev/rekindle/criu/image"
)

// Limits on findInFile, far above what a linker writes.
const (
	maxInFile          = 1 << 12
	maxSearchedSection = 1 << 30
)

// findInFile returns the places in the process at which the module's file has some bytes in a section.
func (m *module) findInFile(section, wanted string) []uint64 {
	r := m.file().sections[section]
	for _, s := range m.file().segments {
		start := r.Start - s.addr
		if loaded, ok := m.section(section); ok && start < s.fileSize {
			offsets := image.Range{Start: s.offset + start, End: s.offset + start + min(r.Size(), s.fileSize-start)}
			return m.searchFile(offsets, loaded.Start, []byte(wanted))
		}
	}
	return nil
}

func (m *module) searchFile(offsets image.Range, loadedAt uint64, wanted []byte) (found []uint64) {
	f, err := m.process.Open(m.path)
	if err != nil {
		return nil // findUnreadable has said so
	}
	defer f.Close()
	buffer := make([]byte, constantBlock+len(wanted)-1)
	for done := uint64(0); done < min(offsets.Size(), maxSearchedSection); done += constantBlock {
		n, err := f.ReadAt(buffer[:min(uint64(len(buffer)), offsets.Size()-done)], int64(offsets.Start+done))
		for at := 0; len(found) < maxInFile; at++ {
			skipped := bytes.Index(buffer[at:n], wanted)
			if skipped < 0 {
				break
			}
			at += skipped
			found = append(found, loadedAt+done+uint64(at))
		}
		if err != nil {
			break
		}
	}
	return found
}
