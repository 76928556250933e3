package edit

import (
	"encoding/binary"
	"strings"
	"testing"

	"github.com/rekindle-dev/rekindle/criu/image"
	"github.com/rekindle-dev/rekindle/criu/image/imagetest"
)

func TestRenewEnvironment(t *testing.T) {
	const before, source, after = "MY_HOSTNAME=longer-name\x00", "HOSTNAME=source", "\x00LAST=1\x00"
	for _, c := range []struct {
		name, hostname string
		title          bool
		// inCopy is in the array of a shell, which frees its strings.
		inBlock, inCopy string
	}{
		{"as long", "clone1", false, "clone1", "clone1"},
		{"shorter", "c", false, "c", "c"},
		{"longer", "longer-name", false, "longer-name", "source"},
		{"longer, after a title", "longer-name", true, "source", "source"},
	} {
		m := newCraftedMemory()
		block := m.in(inStack).text("argument\x00"+before+source+after) + uint64(len("argument\x00"))
		if c.title {
			m.at(block - 1)[0] = '!'
		}
		stack := m.words(0, 0, block, block+uint64(len(before)), 0)
		m.mm.MmStartStack, m.mm.MmArgEnd, m.mm.MmEnvStart = &stack, &block, &block
		m.mm.MmEnvEnd = new(block + uint64(len(before+source+after)))
		setenv := m.in(inHeap).words(block+uint64(len(before)), 0)
		shell := m.words(m.text(source), 0)
		m.in(inData).words(setenv, shell)

		notes := Notes{Variables: map[string]string{"HOSTNAME": "source"}}
		notes.EnvEntries = findEnvEntries(m.process(t), notes.Variables)
		all := m.editors(t)
		imagetest.Must(t, renewEnvironment(all, notes, map[string]string{"HOSTNAME": c.hostname}))

		e := all.byPID[1]
		read := func(addr, size uint64) []byte {
			buf := make([]byte, size)
			imagetest.Must(t, e.load(addr, buf))
			return buf
		}
		start, end := e.MM.GetMmEnvStart(), e.MM.GetMmEnvEnd()
		if got, want := string(read(start, end-start)), before+"HOSTNAME="+c.inBlock+after; got != want {
			t.Errorf("%s: the block is %q, want %q", c.name, got, want)
		}
		for pointer, want := range map[uint64]string{stack + 3*image.WordSize: c.hostname, setenv: c.hostname, shell: c.inCopy} {
			text := binary.NativeEndian.Uint64(read(pointer, image.WordSize))
			if got, _, _ := strings.Cut(string(read(text, 32)), "\x00"); got != "HOSTNAME="+want {
				t.Errorf("%s: %#x leads to %q, want %q", c.name, pointer, got, want)
			}
			if text == start+uint64(len("MY_")) {
				t.Errorf("%s: %#x leads into another variable", c.name, pointer)
			}
		}
	}
}
