package memory

import (
	"encoding/binary"
	"slices"
	"testing"

	"github.com/checkpoint-restore/go-criu/v8/crit/images/fdinfo"
	"github.com/checkpoint-restore/go-criu/v8/crit/images/vma"
	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/criu/image"
	"github.com/rekindle-dev/rekindle/criu/image/imagetest"
)

// craftedHeap is a process of 128 pages. Page 0 is libc's data, and the others are anonymous, in
// two VMAs that meet at page 20.
type craftedHeap struct {
	bytes     []byte
	areas     []*vma.VmaEntry
	notDumped image.Runs
	libc      string
}

func newCraftedHeap() *craftedHeap {
	return &craftedHeap{bytes: make([]byte, 128*image.PageSize), libc: "/usr/lib/libc.so.6", areas: []*vma.VmaEntry{
		imagetest.Area(imagetest.Pages(0, 1), image.VMAFilePrivate, 0),
		imagetest.Area(imagetest.Pages(1, 20), image.VMAAnonPrivate, 0),
		imagetest.Area(imagetest.Pages(20, 128), image.VMAAnonPrivate, 0),
	}}
}

// header writes one at offset into the mapping that starts at page.
func (h *craftedHeap) header(page, offset, sizeWord uint64) {
	_, _ = binary.Encode(h.bytes[page*image.PageSize+offset:], binary.NativeEndian, []uint64{offset, sizeWord})
}

func (h *craftedHeap) chunk(page, offset, pages uint64) {
	h.header(page, offset, (pages*image.PageSize-offset)|chunkIsMmapped)
}

// stats writes malloc_par from n_mmaps on.
func (h *craftedHeap) stats(at int, count uint32, bytes uint64) {
	clear(h.bytes[:image.PageSize])
	_, _ = binary.Encode(h.bytes[at:], binary.NativeEndian, []uint32{count, 65536, count, 0})
	_, _ = binary.Encode(h.bytes[(at+16+7)/8*8:], binary.NativeEndian, []uint64{bytes, bytes})
}

func (h *craftedHeap) regions(t *testing.T) ([]image.Range, error) {
	t.Helper()
	p := imagetest.Process(t, imagetest.Dump{
		Files: []*fdinfo.FileEntry{imagetest.File(1, h.libc)}, MM: imagetest.MM(h.areas...),
		Dumped: []image.Range{imagetest.Pages(0, 128)}, Content: h.bytes,
	}.Write(t))
	return glibcRegions(process{Process: p, dumped: p.Pages.Without(h.notDumped)})
}

// Each case starts from two neighbouring chunks of 40 pages, which malloc counts.
func TestGlibcRegions(t *testing.T) {
	both := []image.Range{imagetest.Pages(2, 41), imagetest.Pages(42, 81)}
	second := both[1:]
	for _, tc := range []struct {
		name   string
		change func(*craftedHeap)
		want   []image.Range
	}{
		{"as they are", func(*craftedHeap) {}, both},
		{"huge size", func(h *craftedHeap) { h.header(90, 0, 1<<63|2) }, both},
		{"statistics with padding", func(h *craftedHeap) { h.stats(68, 2, 80*image.PageSize) }, both},
		{"libc before 2.34", func(h *craftedHeap) { h.libc = "/lib/libc-2.31.so" }, both},
		{"huge page advice", func(h *craftedHeap) { h.areas[1].Madv = new(uint64(1 << unix.MADV_HUGEPAGE)) }, both},
		{"untouched pages", func(h *craftedHeap) { h.notDumped = image.Runs{{Range: imagetest.Pages(2, 41)}} }, both},
		{"header in a chunk's data", func(h *craftedHeap) { h.chunk(5, 0, 20) }, both},
		{"arena chunk", func(h *craftedHeap) { h.header(90, 0, 20*image.PageSize|1) }, both},
		{"size that ends inside a page", func(h *craftedHeap) { h.header(90, 0, (20*image.PageSize+32)|chunkIsMmapped) }, both},
		{"size beyond the mapping", func(h *craftedHeap) { h.chunk(90, 0, 1<<30) }, both},
		{"size that wraps", func(h *craftedHeap) { h.header(90, 0, -image.PageSize|chunkIsMmapped) }, both},
		{"size of nothing", func(h *craftedHeap) { h.chunk(90, 0, 0) }, both},
		{"memalign, then realloc", func(h *craftedHeap) { h.chunk(1, 0, 33); h.chunk(1, 48, 40) }, both},
		{"glibc 2.43 after mremap", func(h *craftedHeap) {
			h.header(1, 0, (40*image.PageSize-chunkHeaderSize)|chunkIsMmapped)
			h.stats(64, 2, 80*image.PageSize+chunkHeaderSize)
		}, both},

		{"page-aligned", func(h *craftedHeap) { h.chunk(1, image.PageSize-chunkHeaderSize, 40) }, second},
		{"protected", func(h *craftedHeap) { h.areas[1].Prot = new(uint32(unix.PROT_READ)) }, second},
		{"advised", func(h *craftedHeap) { h.areas[1].Madv = new(uint64(1 << unix.MADV_DONTFORK)) }, second},

		{"data that looks like a chunk", func(h *craftedHeap) { h.chunk(90, 0, 20) }, nil},
		{"other count", func(h *craftedHeap) { h.stats(64, 3, 80*image.PageSize) }, nil},
		{"other size", func(h *craftedHeap) { h.stats(64, 2, 80*image.PageSize+chunkHeaderSize) }, nil},
		{"musl", func(h *craftedHeap) { h.libc = "/lib/ld-musl-x86_64.so.1" }, nil},
	} {
		h := newCraftedHeap()
		h.chunk(1, 0, 40)
		h.chunk(41, 0, 40)
		h.stats(64, 2, 80*image.PageSize)
		tc.change(h)
		if got, err := h.regions(t); err != nil || !slices.Equal(got, tc.want) {
			t.Errorf("%s: got %x, %v; want %x", tc.name, got, err, tc.want)
		}
	}
}
