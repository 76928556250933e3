package edit

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/rekindle-dev/rekindle/criu/image"
)

// Go copies the environment at its start, into slices of strings that two of its static variables hold.
// os.Getenv hands out parts of those strings. So a clone gets new strings, and the old ones stay as they are.

const goStringSize = 2 * image.WordSize

// findGoEnvEntries returns the strings' headers. nameOf has each variable's name by its text, NAME=VALUE.
func findGoEnvEntries(p *image.Process, arrays []envArray, nameOf map[string]string) (entries []envEntry) {
	if !slices.ContainsFunc(p.Areas, func(area image.Area) bool { return hasGoBuildInfo(p, area) }) {
		return nil
	}
	sizes := map[uint64]bool{}
	for text := range nameOf {
		sizes[uint64(len(text))] = true
	}
	reads := uint64(0)
	for _, array := range arrays {
		if array.nextWord > min(maxEnvEntries, maxEnvReads-reads) {
			continue
		}
		reads += array.nextWord
		headers := make([]byte, array.nextWord*goStringSize)
		if !p.Read(array.addr, headers) {
			continue
		}
		for at := 0; at < len(headers); at += goStringSize {
			text, size := binary.NativeEndian.Uint64(headers[at:]), binary.NativeEndian.Uint64(headers[at+image.WordSize:])
			pointer := array.addr + uint64(at)
			if !sizes[size] || !inPrivateMemory(p, pointer, goStringSize) {
				continue
			}
			if name, ok := nameOf[string(readUpTo(p, text, size))]; ok {
				entries = append(entries, envEntry{PID: p.PID, Name: name, Pointer: pointer, Text: text, Copy: goCopy})
			}
		}
	}
	return entries
}

// hasGoBuildInfo looks for the mark that Go's linker puts into a program's data.
func hasGoBuildInfo(p *image.Process, area image.Area) bool {
	if !area.Writable() || area.Path != p.Executable || area.Path == "" {
		return false
	}
	return bytes.Contains(readUpTo(p, area.Start, min(area.Size(), maxStaticData)), []byte("\xff Go buildinf:"))
}

// renewGoString points a header at a text of its own. One in the block would be overwritten in a clone of this clone.
func (e *editor) renewGoString(entry envEntry, r renewal, added *additions) error {
	added.point(entry.Pointer, added.object([]byte(r.to+"\x00")))
	return e.store(entry.Pointer+image.WordSize, binary.NativeEndian.AppendUint64(nil, uint64(len(r.to))))
}
