package edit

import (
	"encoding/binary"
	"maps"
	"slices"
	"strings"
)

// A renewal is a variable's text, NAME=VALUE, in the source and in the clone.
type renewal struct{ from, to string }

// renewEnvironment gives the variables their new values wherever they still have the source's.
func renewEnvironment(all *editors, notes Notes, values map[string]string) error {
	renewals := map[string]renewal{}
	for name, from := range notes.Variables {
		if to, ok := values[name]; ok && to != from {
			renewals[name] = renewal{name + "=" + from, name + "=" + to}
		}
	}
	if len(renewals) == 0 {
		return nil
	}
	entries := map[uint32][]envEntry{}
	for _, entry := range notes.EnvEntries {
		if _, ok := renewals[entry.Name]; ok {
			entries[entry.PID] = append(entries[entry.PID], entry)
		}
	}
	for pid, e := range all.byPID {
		if err := e.renewEnvironment(entries[pid], renewals); err != nil {
			return err
		}
	}
	return nil
}

// renewEnvironment overwrites a string if the new one fits. No string moves up or down, as getenv has handed
// out pointers to them. So a longer one goes into a new mapping, and so does a block whose size changes.
func (e *editor) renewEnvironment(entries []envEntry, renewals map[string]renewal) error {
	added := &additions{pointers: map[uint64]uint64{}}
	block, inBlock := e.renewedBlock(renewals)
	resized := slices.ContainsFunc(slices.Collect(maps.Values(inBlock)), renewal.resizes)
	moveBlock := resized && !e.titleReachesBlock()
	if moveBlock {
		added.content = block
	}
	overwritten := inBlock
	for _, entry := range entries {
		r := renewals[entry.Name]
		var err error
		switch entry.Copy {
		case goCopy:
			err = e.renewGoString(entry, r, added)
		case pythonCopy:
			err = e.renewPythonBytes(entry, r, added)
		default:
			overwritten[entry.Text] = r
			if !r.fits() && entry.Movable {
				added.point(entry.Pointer, added.text(r.to))
			}
		}
		if err != nil {
			return err
		}
	}
	for addr, r := range overwritten {
		if !r.fits() {
			continue
		}
		padded := r.to + strings.Repeat("\x00", len(r.from)-len(r.to))
		if err := e.store(addr, []byte(padded)); err != nil {
			return err
		}
	}
	if len(added.content) == 0 {
		return nil
	}
	start, err := e.addMapping(added.content)
	if err != nil {
		return err
	}
	if moveBlock {
		e.MM.MmEnvStart = new(start)
		e.MM.MmEnvEnd = new(start + uint64(len(block)))
	}
	for pointer, offset := range added.pointers {
		if err := e.store(pointer, binary.NativeEndian.AppendUint64(nil, start+offset)); err != nil {
			return err
		}
	}
	return nil
}

// additions are the content of a new mapping, and the pointers that are to lead into it.
type additions struct {
	content []byte
	// pointers has an offset in the content, by the pointer's address.
	pointers map[uint64]uint64
}

func (a *additions) point(pointer, offset uint64) { a.pointers[pointer] = offset }

// text returns the offset of a C string, which is added unless the content has it.
// A capture of the clone knows of a string in the block that nobody frees it.
func (a *additions) text(text string) uint64 {
	if at := strings.Index("\x00"+string(a.content), "\x00"+text+"\x00"); at >= 0 {
		return uint64(at)
	}
	a.content = append(a.content, text+"\x00"...)
	return uint64(len(a.content) - len(text) - 1)
}

// object returns the offset of an object that ends in a NUL, aligned as by malloc.
func (a *additions) object(object []byte) uint64 {
	const alignment = 16
	a.content = append(a.content, make([]byte, -len(a.content)&(alignment-1))...)
	a.content = append(a.content, object...)
	return uint64(len(a.content) - len(object))
}

func (r renewal) fits() bool    { return len(r.to) <= len(r.from) }
func (r renewal) resizes() bool { return len(r.to) != len(r.from) }

// renewedBlock returns the block as a cold start would have it, and the strings that differ, by their present address.
func (e *editor) renewedBlock(renewals map[string]renewal) (renewed []byte, found map[uint64]renewal) {
	found = map[uint64]renewal{}
	if e.Environment.Size() > maxEnvBlock {
		return nil, found
	}
	addr := e.Environment.Start
	block := make([]byte, e.Environment.Size())
	if e.load(addr, block) != nil {
		return nil, found // the program has given it up
	}
	for text := range strings.SplitAfterSeq(string(block), "\x00") {
		name, _, _ := strings.Cut(text, "=")
		if r, ok := renewals[name]; ok && text == r.from+"\x00" {
			found[addr] = r
			renewed = append(renewed, r.to+"\x00"...)
		} else {
			renewed = append(renewed, text...)
		}
		addr += uint64(len(text))
	}
	return renewed, found
}

// titleReachesBlock reports whether the program has written its title over the end of its
// arguments. The kernel shows the rest of that title only while the block follows them.
func (e *editor) titleReachesBlock() bool {
	last := []byte{0}
	return e.load(e.Arguments.End-1, last) == nil && last[0] != 0
}
