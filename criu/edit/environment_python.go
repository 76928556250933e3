package edit

import (
	"bytes"
	"encoding/binary"
	"math"
	"path"
	"slices"
	"strings"

	"github.com/rekindle-dev/rekindle/criu/image"
)

// Python copies the environment at its start, into a dict from bytes to bytes. os.environ decodes a value at each use.

// The fields of a bytes object, and the offset of a type's name.
const (
	bytesReferences = 0
	bytesType       = 8
	bytesSize       = 16
	bytesHash       = 24
	bytesContent    = 32
	typeName        = 24
)

// maxPythonKeys is far above the objects that spell the name of one of a few variables.
const maxPythonKeys = 256

// A pythonEnvSearch finds the names first, and then the dict's entries that have them.
type pythonEnvSearch struct {
	p         *image.Process
	variables map[string]string
	keys      []pythonKey
}

type pythonKey struct {
	name string
	// entry is how an entry of the dict begins: with the name's hash, and the object's address.
	entry []byte
}

func newPythonEnvSearch(p *image.Process, variables map[string]string) *pythonEnvSearch {
	isPython := func(area image.Area) bool {
		return area.Executable() && strings.HasPrefix(strings.TrimPrefix(path.Base(area.Path), "lib"), "python3")
	}
	if !slices.ContainsFunc(p.Areas, isPython) {
		variables = nil
	}
	return &pythonEnvSearch{p: p, variables: variables}
}

func (s *pythonEnvSearch) visitors() []image.Visitor {
	if len(s.variables) == 0 {
		return nil
	}
	return []image.Visitor{func(addr uint64, block []byte) {
		for name := range s.variables {
			eachPlace(s.p, addr, block, []byte(name+"\x00"), func(content uint64) { s.addKey(name, content-bytesContent) })
		}
	}}
}

func (s *pythonEnvSearch) addKey(name string, object uint64) {
	if len(s.keys) < maxPythonKeys && s.isBytes(object, name) {
		hash := binary.NativeEndian.AppendUint64(nil, s.p.Word(object+bytesHash))
		s.keys = append(s.keys, pythonKey{name, binary.NativeEndian.AppendUint64(hash, object)})
	}
}

func (s *pythonEnvSearch) isBytes(object uint64, content string) bool {
	p := s.p
	return p.Word(object+bytesSize) == uint64(len(content)) && p.Uint32(object+bytesReferences) > 0 &&
		p.CString(p.Word(p.Word(object+bytesType)+typeName), len("bytes")+1) == "bytes" &&
		p.CString(object+bytesContent, len(content)+1) == content
}

// entries follows the scan, with another. It cannot stop at the first, since a dict that has grown leaves its old entries behind.
func (s *pythonEnvSearch) entries() (found []envEntry, err error) {
	if len(s.keys) == 0 {
		return nil, nil
	}
	err = s.p.Scan(func(addr uint64, block []byte) {
		for _, key := range s.keys {
			eachPlace(s.p, addr, block, key.entry, func(entry uint64) { found = s.withEntry(found, key.name, entry) })
		}
	})
	return found, err
}

func (s *pythonEnvSearch) withEntry(found []envEntry, name string, entry uint64) []envEntry {
	pointer := entry + 2*image.WordSize
	object := s.p.Word(pointer)
	value := s.variables[name]
	if len(found) == maxPythonKeys || !s.isBytes(object, value) || !inPrivateMemory(s.p, pointer, image.WordSize) ||
		!inPrivateMemory(s.p, object, bytesContent+uint64(len(value))+1) {
		return found
	}
	return append(found, envEntry{PID: s.p.PID, Name: name, Pointer: pointer, Text: object, Copy: pythonCopy})
}

// eachPlace calls found with each address of wanted that begins in the block.
func eachPlace(p *image.Process, addr uint64, block, wanted []byte, found func(addr uint64)) {
	search := func(addr uint64, memory []byte) {
		for from := 0; ; from++ {
			at := bytes.Index(memory[from:], wanted)
			if at < 0 {
				return
			}
			from += at
			found(addr + uint64(from))
		}
	}
	search(addr, block)
	seam := addr + uint64(max(len(block)-len(wanted)+1, 0))
	search(seam, readUpTo(p, seam, uint64(2*len(wanted)-2)))
}

// renewPythonBytes changes the object if only the dict has it, and the new value fits. Otherwise the dict gets another.
func (e *editor) renewPythonBytes(entry envEntry, r renewal, added *additions) error {
	const neverFreed, unhashed = 1 << 30, math.MaxUint64
	object := make([]byte, bytesContent)
	if err := e.load(entry.Text, object); err != nil {
		return err
	}
	_, value, _ := strings.Cut(r.to, "=")
	binary.NativeEndian.PutUint64(object[bytesSize:], uint64(len(value)))
	binary.NativeEndian.PutUint64(object[bytesHash:], unhashed)
	object = append(object, value+"\x00"...)
	if r.fits() && binary.NativeEndian.Uint32(object[bytesReferences:]) == 1 {
		return e.store(entry.Text, object)
	}
	binary.NativeEndian.PutUint64(object[bytesReferences:], neverFreed)
	added.point(entry.Pointer, added.object(object))
	return nil
}
