package criu

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sort"

	"github.com/checkpoint-restore/go-criu/v8/crit"
	"github.com/checkpoint-restore/go-criu/v8/crit/images/mm"
	"github.com/checkpoint-restore/go-criu/v8/crit/images/pagemap"
	"github.com/checkpoint-restore/go-criu/v8/crit/images/pstree"
	"github.com/checkpoint-restore/go-criu/v8/crit/images/vma"
	"google.golang.org/protobuf/proto"
)

// Bits of a VMA's status, from CRIU's image.h.
const (
	vmaRegular     = 1 << 0
	vmaHeap        = 1 << 5
	vmaFilePrivate = 1 << 6
	vmaFileShared  = 1 << 7
	vmaAnonPrivate = 1 << 9
)

const wordSize = 8

var pageSize = uint64(os.Getpagesize())

// span is a half-open range of addresses.
type span struct{ start, end uint64 }

func (s span) size() uint64 { return s.end - s.start }

func (s span) intersect(other span) span {
	start := max(s.start, other.start)
	return span{start, max(start, min(s.end, other.end))}
}

func spanOf(area *vma.VmaEntry) span { return span{area.GetStart(), area.GetEnd()} }

// run is memory whose bytes lie in one piece in a page file.
type run struct {
	span
	file   *os.File
	offset uint64
}

func (r run) clip(to span) run {
	clipped := r.intersect(to)
	return run{clipped, r.file, r.offset + clipped.start - r.start}
}

// runs are sorted by address and do not overlap.
type runs []run

// add appends r, as part of the last run if it continues that one.
func (rs runs) add(r run) runs {
	if r.size() == 0 {
		return rs
	}
	if n := len(rs); n > 0 {
		if last := &rs[n-1]; last.end == r.start && last.file == r.file && last.offset+last.size() == r.offset {
			last.end = r.end
			return rs
		}
	}
	return append(rs, r)
}

func (rs runs) within(s span) runs {
	var found runs
	for i := sort.Search(len(rs), func(i int) bool { return rs[i].end > s.start }); i < len(rs) && rs[i].start < s.end; i++ {
		found = append(found, rs[i].clip(s))
	}
	return found
}

// without returns what holes leave of rs.
func (rs runs) without(holes runs) runs {
	var left runs
	for _, r := range rs {
		from := r.start
		for _, hole := range holes.within(r.span) {
			left = left.add(r.clip(span{from, hole.start}))
			from = hole.end
		}
		left = left.add(r.clip(span{from, r.end}))
	}
	return left
}

func (rs runs) sort() { sort.Slice(rs, func(i, j int) bool { return rs[i].start < rs[j].start }) }

// process is the private memory of one dumped process.
type process struct {
	pid, parent uint32
	mm          *mm.MmEntry
	pagesID     uint32
	pages       *os.File
	dumped      runs
}

// eachProcess calls use with the processes in dir, parents first. Zombies have no memory and are left out.
func eachProcess(dir string, use func([]*process) error) error {
	tree, err := readEntries(filepath.Join(dir, "pstree.img"), &pstree.PstreeEntry{})
	if err != nil {
		return err
	}
	var processes []*process
	defer func() {
		for _, p := range processes {
			p.pages.Close()
		}
	}()
	for _, entry := range tree {
		p := &process{pid: entry.GetPid(), parent: entry.GetPpid()}
		if p.mm, err = readSingle(filepath.Join(dir, p.mmImage()), &mm.MmEntry{}); errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return err
		}
		processes = append(processes, p)
		if err := p.readPagemap(dir); err != nil {
			return err
		}
	}
	return use(processes)
}

func (p *process) mmImage() string      { return fmt.Sprintf("mm-%d.img", p.pid) }
func (p *process) pagemapImage() string { return fmt.Sprintf("pagemap-%d.img", p.pid) }
func (p *process) pagesImage() string   { return fmt.Sprintf("pages-%d.img", p.pagesID) }

func (p *process) readPagemap(dir string) error {
	img, err := decode(filepath.Join(dir, p.pagemapImage()), &pagemap.PagemapHead{})
	if err != nil {
		return err
	}
	var offset uint64
	for _, entry := range img.Entries {
		switch entry := entry.Message.(type) {
		case *pagemap.PagemapHead:
			p.pagesID = entry.GetPagesId()
			if p.pages, err = os.Open(filepath.Join(dir, p.pagesImage())); err != nil {
				return err
			}
		case *pagemap.PagemapEntry:
			if crit.EffectivePagemapFlags(entry)&^crit.PagemapLazy != crit.PagemapPresent || entry.GetBlocks() != nil {
				return fmt.Errorf("%s has compressed or incremental pages; remove that option from CRIU's default.conf", p.pagemapImage())
			}
			size := crit.PagemapPageCount(entry) * pageSize
			p.dumped = p.dumped.add(run{span{entry.GetVaddr(), entry.GetVaddr() + size}, p.pages, offset})
			offset += size
		}
	}
	return nil
}

// read fills buf from addr. It reports false if those bytes were not dumped.
func (p *process) read(addr uint64, buf []byte) (bool, error) {
	found := p.dumped.within(span{addr, addr + uint64(len(buf))})
	if len(found) != 1 || found[0].size() != uint64(len(buf)) {
		return false, nil
	}
	_, err := p.pages.ReadAt(buf, int64(found[0].offset))
	return err == nil, err
}

// word is zero where nothing was dumped.
func (p *process) word(addr uint64) uint64 {
	var buf [wordSize]byte
	_, _ = p.read(addr, buf[:]) // what cannot be read confirms nothing
	return binary.NativeEndian.Uint64(buf[:])
}

// apartFrom returns p as if the spans had not been dumped. They are sorted, and do not overlap.
func (p *process) apartFrom(spans ...span) *process {
	var holes runs
	for _, s := range spans {
		holes = holes.add(run{span: s})
	}
	rest := *p
	rest.dumped = p.dumped.without(holes)
	return &rest
}

// areasWithin returns the VMAs that overlap s.
func (p *process) areasWithin(s span) []*vma.VmaEntry {
	areas := p.mm.GetVmas()
	first := sort.Search(len(areas), func(i int) bool { return areas[i].GetEnd() > s.start })
	last := first
	for last < len(areas) && areas[last].GetStart() < s.end {
		last++
	}
	return areas[first:last]
}

// write stores the process's VMAs in dir, with content as the pages that CRIU copies into them.
func (p *process) write(dir string, content runs) error {
	pages, err := replace(filepath.Join(dir, p.pagesImage()))
	if err != nil {
		return err
	}
	entries := []proto.Message{&pagemap.PagemapHead{PagesId: &p.pagesID}}
	for _, r := range content {
		if err := r.copyTo(pages); err != nil {
			return errors.Join(err, pages.Close())
		}
		count := r.size() / pageSize
		entries = append(entries, &pagemap.PagemapEntry{
			Vaddr: &r.start, NrPages: &count, CompatNrPages: new(uint32(count)), Flags: new(uint32(crit.PagemapPresent)),
		})
	}
	return errors.Join(
		pages.Close(),
		writeEntries(filepath.Join(dir, p.pagemapImage()), "PAGEMAP", entries...),
		writeEntries(filepath.Join(dir, p.mmImage()), "MM", p.mm),
	)
}

func (r run) copyTo(dst *os.File) error {
	// From the file's own position, io.CopyN becomes copy_file_range.
	if _, err := r.file.Seek(int64(r.offset), io.SeekStart); err != nil {
		return err
	}
	_, err := io.CopyN(dst, r.file, int64(r.size()))
	return err
}
