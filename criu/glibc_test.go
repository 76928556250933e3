package criu

import (
	"encoding/binary"
	"os"
	"slices"
	"testing"

	"github.com/checkpoint-restore/go-criu/v8/crit/images/fdinfo"
	"github.com/checkpoint-restore/go-criu/v8/crit/images/mm"
	"github.com/checkpoint-restore/go-criu/v8/crit/images/vma"
	"golang.org/x/sys/unix"
)

// craftedHeap is a process of 128 pages. Page 0 is libc's data, and the others are anonymous, in
// two VMAs that meet at page 20.
type craftedHeap struct {
	bytes     []byte
	areas     []*vma.VmaEntry
	notDumped runs
	libc      string
}

func heapPages(first, end uint64) span {
	const base = 1 << 40
	return span{base + first*pageSize, base + end*pageSize}
}

func newCraftedHeap() *craftedHeap {
	area := func(s span, status uint32, fileID uint64) *vma.VmaEntry {
		return &vma.VmaEntry{Start: &s.start, End: &s.end, Status: &status, Shmid: &fileID, Prot: new(uint32(unix.PROT_READ | unix.PROT_WRITE))}
	}
	return &craftedHeap{bytes: make([]byte, 128*pageSize), libc: "/usr/lib/libc.so.6", areas: []*vma.VmaEntry{
		area(heapPages(0, 1), vmaRegular|vmaFilePrivate, 1),
		area(heapPages(1, 20), vmaRegular|vmaAnonPrivate, 0),
		area(heapPages(20, 128), vmaRegular|vmaAnonPrivate, 0),
	}}
}

// header writes one at offset into the mapping that starts at page.
func (h *craftedHeap) header(page, offset, sizeWord uint64) {
	_, _ = binary.Encode(h.bytes[page*pageSize+offset:], binary.NativeEndian, []uint64{offset, sizeWord})
}

func (h *craftedHeap) chunk(page, offset, pages uint64) {
	h.header(page, offset, (pages*pageSize-offset)|chunkIsMmapped)
}

// ledger writes malloc_par from n_mmaps on.
func (h *craftedHeap) ledger(at int, count uint32, bytes uint64) {
	clear(h.bytes[:pageSize])
	_, _ = binary.Encode(h.bytes[at:], binary.NativeEndian, []uint32{count, 65536, count, 0})
	_, _ = binary.Encode(h.bytes[(at+16+7)/8*8:], binary.NativeEndian, []uint64{bytes, bytes})
}

func (h *craftedHeap) regions(t *testing.T) ([]span, error) {
	t.Helper()
	pages, err := os.Open(putFile(t, t.TempDir(), "pages-1.img", string(h.bytes)))
	if err != nil {
		t.Fatal(err)
	}
	defer pages.Close()
	p := &process{mm: &mm.MmEntry{Vmas: h.areas}, pages: pages, dumped: runs{{heapPages(0, 128), pages, 0}}.without(h.notDumped)}
	return glibcRegions(p, librariesOf([]*fdinfo.FileEntry{regularEntry(1, h.libc)}, ""))
}

// Each case starts from two neighbouring chunks of 40 pages, which the ledger counts.
func TestGlibcRegions(t *testing.T) {
	both, second := []span{heapPages(2, 41), heapPages(42, 81)}, []span{heapPages(42, 81)}
	for _, tc := range []struct {
		name   string
		change func(*craftedHeap)
		want   []span
	}{
		{"as they are", func(*craftedHeap) {}, both},
		{"huge size", func(h *craftedHeap) { h.header(90, 0, 1<<63|2) }, both},
		{"ledger with padding", func(h *craftedHeap) { h.ledger(68, 2, 80*pageSize) }, both},
		{"libc before 2.34", func(h *craftedHeap) { h.libc = "/lib/libc-2.31.so" }, both},
		{"huge page advice", func(h *craftedHeap) { h.areas[1].Madv = new(uint64(1 << unix.MADV_HUGEPAGE)) }, both},
		{"untouched pages", func(h *craftedHeap) { h.notDumped = runs{{span: heapPages(2, 41)}} }, both},
		{"header in a chunk's data", func(h *craftedHeap) { h.chunk(5, 0, 20) }, both},
		{"arena chunk", func(h *craftedHeap) { h.header(90, 0, 20*pageSize|1) }, both},
		{"size that ends inside a page", func(h *craftedHeap) { h.header(90, 0, (20*pageSize+32)|chunkIsMmapped) }, both},
		{"size beyond the mapping", func(h *craftedHeap) { h.chunk(90, 0, 1<<30) }, both},
		{"size that wraps", func(h *craftedHeap) { h.header(90, 0, -pageSize|chunkIsMmapped) }, both},
		{"size of nothing", func(h *craftedHeap) { h.chunk(90, 0, 0) }, both},
		{"memalign, then realloc", func(h *craftedHeap) { h.chunk(1, 0, 33); h.chunk(1, 48, 40) }, both},
		{"glibc 2.43 after mremap", func(h *craftedHeap) {
			h.header(1, 0, (40*pageSize-chunkHeaderSize)|chunkIsMmapped)
			h.ledger(64, 2, 80*pageSize+chunkHeaderSize)
		}, both},

		{"page-aligned", func(h *craftedHeap) { h.chunk(1, pageSize-chunkHeaderSize, 40) }, second},
		{"protected", func(h *craftedHeap) { h.areas[1].Prot = new(uint32(unix.PROT_READ)) }, second},
		{"advised", func(h *craftedHeap) { h.areas[1].Madv = new(uint64(1 << unix.MADV_DONTFORK)) }, second},

		{"data that looks like a chunk", func(h *craftedHeap) { h.chunk(90, 0, 20) }, nil},
		{"other count", func(h *craftedHeap) { h.ledger(64, 3, 80*pageSize) }, nil},
		{"other size", func(h *craftedHeap) { h.ledger(64, 2, 80*pageSize+chunkHeaderSize) }, nil},
		{"musl", func(h *craftedHeap) { h.libc = "/lib/ld-musl-x86_64.so.1" }, nil},
	} {
		h := newCraftedHeap()
		h.chunk(1, 0, 40)
		h.chunk(41, 0, 40)
		h.ledger(64, 2, 80*pageSize)
		tc.change(h)
		if got, err := h.regions(t); err != nil || !slices.Equal(got, tc.want) {
			t.Errorf("%s: got %x, %v; want %x", tc.name, got, err, tc.want)
		}
	}
}
