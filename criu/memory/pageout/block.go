package pageout

import (
	"iter"
	"math/bits"

	"github.com/rekindle-dev/rekindle/criu/image"
)

const (
	pageSize = 4096
	// blockPages make a huge page.
	blockPages = 512
	blockSize  = blockPages * pageSize
)

// A block is an aligned piece of a process's addresses. It has one slot in the file.
type block struct {
	start uint64
	// slot is its offset in the file.
	slot int64
	// saved are the pages in the file, and out those of them that the process lacks.
	saved, out pageSet
	// lazy are those of anonymous memory, which can come back on demand. shared are those of shared memory.
	lazy, shared pageSet
	// blank may be discarded along with their neighbours, because they have no content of their own.
	blank pageSet
	// huge is set if it was a huge page, or may have been.
	huge bool
	// sums has each saved page's CRC-32C.
	sums [blockPages]uint32
}

// A run is a half-open range of a block's pages.
type run struct{ from, to int }

var wholeBlock = run{0, blockPages}

func (r run) size() int { return (r.to - r.from) * pageSize }

func (b *block) addr(page int) uint64 { return b.start + uint64(page)*pageSize }

// pagesIn returns the pages that a range touches.
func (b *block) pagesIn(r image.Range) run {
	within := r.Intersect(image.Range{Start: b.start, End: b.addr(blockPages)})
	if within.Size() == 0 {
		return run{}
	}
	return run{int((within.Start - b.start) / pageSize), int((within.End - b.start + pageSize - 1) / pageSize)}
}

// A pageSet has a bit for each page of a block.
type pageSet [blockPages / 64]uint64

func (s pageSet) has(page int) bool { return s[page/64]&(1<<(page%64)) != 0 }

func (s *pageSet) add(r run) {
	for page := r.from; page < r.to; page++ {
		s[page/64] |= 1 << (page % 64)
	}
}

func (s *pageSet) remove(r run) {
	for page := r.from; page < r.to; page++ {
		s[page/64] &^= 1 << (page % 64)
	}
}

func (s pageSet) without(other pageSet) pageSet {
	for i := range s {
		s[i] &^= other[i]
	}
	return s
}

func (s pageSet) with(other pageSet) pageSet {
	for i := range s {
		s[i] |= other[i]
	}
	return s
}

func (s pageSet) count() (pages int) {
	for _, word := range s {
		pages += bits.OnesCount64(word)
	}
	return pages
}

// runs yields the set's pages within a run.
func (s pageSet) runs(within run) iter.Seq[run] {
	return func(yield func(run) bool) {
		for page := within.from; page < within.to; page++ {
			from := page
			for page < within.to && s.has(page) {
				page++
			}
			if page > from && !yield(run{from, page}) {
				return
			}
		}
	}
}
