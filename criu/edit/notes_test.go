package edit

import (
	"debug/elf"
	"encoding/binary"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/checkpoint-restore/go-criu/v8/crit/images/mm"
	"github.com/checkpoint-restore/go-criu/v8/crit/images/vma"
	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/criu/image"
)

// craftedMemory has a program's data, a heap and a stack, all of them dumped. A test fills them from their starts.
type craftedMemory struct {
	content []byte
	// free is the next address in each, and filling the one that is being filled.
	free    [3]uint64
	filling int
	mm      *mm.MmEntry
}

const (
	inData = iota
	inHeap
	inStack

	craftedAreaSize = 2 * image.ScanBlock
	craftedProgram  = "/bin/program"
)

// craftedRange leaves a gap after each area.
func craftedRange(area int) image.Range {
	start := 1<<40 + 2*uint64(area)*craftedAreaSize
	return image.Range{start, start + craftedAreaSize}
}

func newCraftedMemory() *craftedMemory {
	m := &craftedMemory{content: make([]byte, 6*craftedAreaSize), filling: inHeap, mm: &mm.MmEntry{}}
	for area := range m.free {
		m.free[area] = craftedRange(area).Start
	}
	return m
}

func (m *craftedMemory) in(area int) *craftedMemory {
	m.filling = area
	return m
}

func (m *craftedMemory) at(addr uint64) []byte { return m.content[addr-craftedRange(inData).Start:] }

func (m *craftedMemory) bytes(data []byte) (addr uint64) {
	addr = m.free[m.filling]
	copy(m.at(addr), data)
	m.free[m.filling] += uint64(len(data)+image.WordSize-1) / image.WordSize * image.WordSize
	return addr
}

func (m *craftedMemory) text(text string) uint64 { return m.bytes([]byte(text + "\x00")) }

func (m *craftedMemory) words(words ...uint64) uint64 {
	var data []byte
	for _, word := range words {
		data = binary.NativeEndian.AppendUint64(data, word)
	}
	return m.bytes(data)
}

func (m *craftedMemory) process(t *testing.T) *image.Process {
	t.Helper()
	pages, err := os.Open(putFile(t, t.TempDir(), "pages", string(m.content)))
	check(t, err)
	t.Cleanup(func() { pages.Close() })
	dumped := &image.Memory{PID: 1, MM: m.mm, Pages: pages}
	m.mm.Vmas = []*vma.VmaEntry{}
	for area, status := range []uint32{image.VMAFilePrivate, image.VMAAnonPrivate, image.VMAAnonPrivate} {
		r := craftedRange(area)
		entry := craftedArea(image.Range{r.Start, r.End}, status, 0)
		entry.Prot = new(uint32(unix.PROT_READ | unix.PROT_WRITE))
		m.mm.Vmas = append(m.mm.Vmas, entry)
		dumped.Dumped = append(dumped.Dumped, image.Run{image.RangeOf(entry), pages, r.Start - craftedRange(inData).Start})
	}
	return &image.Process{
		PID: 1, Executable: craftedProgram, Areas: image.AreasOf(dumped, map[uint64]string{1: craftedProgram}),
		Environment: image.Range{m.mm.GetMmEnvStart(), m.mm.GetMmEnvEnd()}, Memory: dumped, Ended: t.Context().Err,
	}
}

func (m *craftedMemory) editors(t *testing.T) *editors {
	t.Helper()
	all := &editors{}
	e := &editor{Memory: m.process(t).Memory, editors: all, loaded: map[uint64][]byte{}, patched: map[uint64]bool{}}
	all.byPID = map[uint32]*editor{1: e}
	return all
}

// loadLibraries makes a circle of link maps, each with its own private words. It returns where those are.
func (m *craftedMemory) loadLibraries(private ...[]uint64) (addrs []uint64) {
	m.in(inHeap)
	first := m.free[inHeap]
	for i, words := range private {
		linkMap := m.words(0, 0, craftedRange(inData).Start, first+uint64((i+1)%len(private))*linkMapReach)
		addrs = append(addrs, m.words(words...))
		m.free[inHeap] = linkMap + linkMapReach
	}
	dynamic := m.words(uint64(elf.DT_DEBUG), m.words(1, first))
	m.mm.MmSavedAuxv = []uint64{auxProgramHeaders, m.words(uint64(elf.PT_DYNAMIC), 0, dynamic), auxHeaderCount, 1}
	return addrs
}

// Memory that is all pointers, descriptors and devices must cost no panic, and no patch outside it.
func TestSearchesBearHostileMemory(t *testing.T) {
	const device, descriptor = 70, 3
	random := rand.New(rand.NewPCG(1, 2))
	for range 3 {
		m := newCraftedMemory()
		word := func() uint64 {
			area := craftedRange(random.IntN(3))
			near, last := area.Start+random.Uint64N(512)*image.WordSize, area.End-random.Uint64N(32)
			return []uint64{0, 1, descriptor, device, 'A' | '='<<8, 1<<64 - 1, near, near, near, last}[random.IntN(10)]
		}
		for at := 0; at < len(m.content); at += image.WordSize {
			binary.NativeEndian.PutUint64(m.content[at:], word())
		}
		m.loadLibraries([]uint64{device, word()}, []uint64{device, word()})
		m.mm.MmStartStack, m.mm.MmEnvStart, m.mm.MmEnvEnd = new(craftedRange(inStack).Start), new(word()), new(word())
		p := m.process(t)

		held := descriptors{descriptor: regularEntry(1, "/file").GetReg()}
		notes := Notes{Variables: map[string]string{"A": ""}}
		notes.InodeUses = findLibrariesByDevice(p, map[string]uint64{craftedProgram: device})
		frozen := Frozen{databases: []database{{path: "/file"}}, statuses: map[string]status{"/file": {image.Inode{device, 1}, 1}}}
		check(t, notes.findOpenInodes(p, held, nil, frozen))
		for _, use := range notes.InodeUses {
			if !inPrivateMemory(p, use.Addr) {
				t.Errorf("%#x is not in the process", use.Addr)
			}
		}
		notes.EnvEntries = findEnvEntries(p, notes.Variables)
		check(t, renewEnvironment(m.editors(t), notes, map[string]string{"A": "longer"}))
	}
}
