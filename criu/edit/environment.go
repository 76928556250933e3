package edit

import (
	"bytes"
	"encoding/binary"
	"path"
	"slices"
	"strings"

	"github.com/rekindle-dev/rekindle/criu/image"
)

// A process has its environment twice. /proc/PID/environ shows the block of strings that the kernel put on the
// stack. getenv and exec go by an array of pointers, which at first lies there too and points into that block.

const (
	// maxEnvBlock is the most that the kernel lets a program start with.
	maxEnvBlock = 6 << 20
	// maxEnvEntries is ten times the service links of a namespace with 1,000 Services.
	maxEnvEntries = 1 << 17
	// maxStaticData bounds the search for the array's address in one file's data. A large Go program has half of it.
	maxStaticData = 4 << 20
	// maxEnvReads bounds the entries of all of a process's arrays.
	maxEnvReads = 4 * maxEnvEntries
)

// An envEntry is a pointer in an array, to a variable that still has the source's value.
type envEntry struct {
	PID     uint32 `json:"pid"`
	Name    string `json:"name"`
	Pointer uint64 `json:"pointer"`
	Text    uint64 `json:"text"`
	// Movable is not set for a string that the program may free, as shells do. The pointer must then stay as it is.
	Movable bool `json:"movable,omitempty"`
	// Copy is set if the entry is in a runtime's own copy of the environment.
	Copy envCopy `json:"copy,omitempty"`
}

type envCopy string

const (
	goCopy     envCopy = "go"
	pythonCopy envCopy = "python"
)

// An envArray is an address in static data that leads to variables. nextWord follows it there, and may be a length.
type envArray struct{ addr, nextWord uint64 }

func findEnvEntries(p *image.Process, variables map[string]string) []envEntry {
	if len(variables) == 0 {
		return nil
	}
	nameOf := map[string]string{}
	longest := 0
	for name, value := range variables {
		nameOf[name+"="+value] = name
		longest = max(longest, len(name+"="+value+"\x00"))
	}
	stackStart := p.MM.GetMmStartStack()
	stack, _ := p.AreaAt(stackStart)
	neverFreed := slices.ContainsFunc(p.Areas, keepsItsCopies)
	// The stack begins with the number of arguments, their pointers and a NULL.
	kernelArray := stackStart + (p.Word(stackStart)+2)*image.WordSize

	var entries []envEntry
	seen := map[uint64]bool{}
	reads := 0
	others := otherEnvArrays(p)
	for _, candidate := range append([]envArray{{addr: kernelArray}}, others...) {
		array := candidate.addr
		texts, ended := readEnvArray(p, array, min(maxEnvEntries, maxEnvReads-reads))
		reads += len(texts)
		if !ended {
			continue
		}
		for i, text := range texts {
			pointer := array + uint64(i)*image.WordSize
			name, ok := nameOf[p.CString(text, longest)]
			size := uint64(len(name) + len("=") + len(variables[name]))
			if !ok || seen[pointer] || !inPrivateMemory(p, pointer, image.WordSize) || !inPrivateMemory(p, text, size) {
				continue
			}
			seen[pointer] = true
			movable := neverFreed || array == kernelArray || stack.Contains(text) || p.Environment.Contains(text)
			entries = append(entries, envEntry{PID: p.PID, Name: name, Pointer: pointer, Text: text, Movable: movable})
		}
	}
	return append(entries, findGoEnvEntries(p, others, nameOf)...)
}

// keepsItsCopies knows the programs that copy the environment to make room for a title, and never free through that array.
func keepsItsCopies(area image.Area) bool {
	name := path.Base(area.Path)
	return strings.HasPrefix(name, "libruby") || strings.HasPrefix(name, "_setproctitle.")
}

// readEnvArray reads pointers, and reports whether a NULL ends them. A list of strings with their lengths has none.
func readEnvArray(p *image.Process, array uint64, limit int) (texts []uint64, ended bool) {
	for len(texts) < limit {
		text := p.Word(array + uint64(len(texts))*image.WordSize)
		if _, mapped := p.AreaAt(text); !mapped {
			return texts, text == 0
		}
		texts = append(texts, text)
	}
	return texts, false
}

// otherEnvArrays finds the array that setenv has made, or the program itself. Its address is in the static data
// of libc or the program. A search of those needs no symbols, which a static program often lacks.
func otherEnvArrays(p *image.Process) []envArray {
	isArray := map[uint64]bool{}
	var arrays []envArray
	for _, data := range staticData(p) {
		buf := make([]byte, data.Size())
		if !p.Read(data.Start, buf) {
			continue
		}
		for at := 0; at < len(buf); at += image.WordSize {
			addr := binary.NativeEndian.Uint64(buf[at:])
			area, _ := p.AreaAt(addr)
			if !area.Anonymous || addr%image.WordSize != 0 {
				continue
			}
			if _, known := isArray[addr]; known {
				continue
			}
			isArray[addr] = isVariable(p, p.Word(addr))
			if isArray[addr] {
				arrays = append(arrays, envArray{addr, p.Word(data.Start + uint64(at) + image.WordSize)})
			}
		}
	}
	return arrays
}

// staticData returns what has been written of .data and .bss, for libc and for a program of ordinary size.
func staticData(p *image.Process) []image.Range {
	var ranges []image.Range
	left := map[string]uint64{}
	for i, area := range p.Areas {
		name := path.Base(area.Path)
		isLibc := strings.HasPrefix(name, "libc.so") || strings.HasPrefix(name, "libc-2.") || strings.HasPrefix(name, "ld-musl-")
		if !area.Private || !area.Writable() || area.Path == "" || !isLibc && area.Path != p.Executable {
			continue
		}
		data := area.Range
		if i+1 < len(p.Areas) && p.Areas[i+1].Anonymous && p.Areas[i+1].Start == data.End {
			data.End = p.Areas[i+1].End
		}
		if _, ok := left[name]; !ok {
			left[name] = maxStaticData
		}
		for _, written := range p.Dumped(data) {
			written.End = written.Start + min(written.Size(), left[name])
			left[name] -= written.Size()
			ranges = append(ranges, written)
		}
	}
	return ranges
}

// isVariable reports whether the text at addr begins as NAME= does.
func isVariable(p *image.Process, addr uint64) bool {
	const longestName = 256
	if _, mapped := p.AreaAt(addr); !mapped {
		return false
	}
	name, _, found := bytes.Cut(readUpTo(p, addr, longestName), []byte("="))
	return found && len(name) > 0 && !slices.ContainsFunc(name, func(c byte) bool { return c <= ' ' || c > '~' })
}
