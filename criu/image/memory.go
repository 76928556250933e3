package image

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
	VMARegular     = 1 << 0
	VMAHeap        = 1 << 5
	VMAFilePrivate = 1 << 6
	VMAFileShared  = 1 << 7
	VMAAnonPrivate = 1 << 9
	VMAMemfd       = 1 << 14
	VMAGuard       = 1 << 16
	VMAPlugin      = 1 << 27
)

const WordSize = 8

var PageSize = uint64(os.Getpagesize())

// Contains reports whether addr lies in the range.
func (s Range) Contains(addr uint64) bool { return s.Start <= addr && addr < s.End }

// Range is a half-open range of addresses.
type Range struct{ Start, End uint64 }

func (s Range) Size() uint64 { return s.End - s.Start }

func (s Range) Intersect(other Range) Range {
	start := max(s.Start, other.Start)
	return Range{start, max(start, min(s.End, other.End))}
}

func RangeOf(area *vma.VmaEntry) Range { return Range{area.GetStart(), area.GetEnd()} }

// Run is memory whose bytes lie in one piece in a page file.
type Run struct {
	Range
	File   *os.File
	Offset uint64
}

func (r Run) Clip(to Range) Run {
	clipped := r.Intersect(to)
	return Run{clipped, r.File, r.Offset + clipped.Start - r.Start}
}

// Runs are sorted by address and do not overlap.
type Runs []Run

// Add appends r, as part of the last run if it continues that one.
func (rs Runs) Add(r Run) Runs {
	if r.Size() == 0 {
		return rs
	}
	if n := len(rs); n > 0 {
		if last := &rs[n-1]; last.End == r.Start && last.File == r.File && last.Offset+last.Size() == r.Offset {
			last.End = r.End
			return rs
		}
	}
	return append(rs, r)
}

func (rs Runs) Within(s Range) Runs {
	var found Runs
	for i := sort.Search(len(rs), func(i int) bool { return rs[i].End > s.Start }); i < len(rs) && rs[i].Start < s.End; i++ {
		found = append(found, rs[i].Clip(s))
	}
	return found
}

// Without returns what holes leave of rs.
func (rs Runs) Without(holes Runs) Runs {
	var left Runs
	for _, r := range rs {
		from := r.Start
		for _, hole := range holes.Within(r.Range) {
			left = left.Add(r.Clip(Range{from, hole.Start}))
			from = hole.End
		}
		left = left.Add(r.Clip(Range{from, r.End}))
	}
	return left
}

func (rs Runs) Sort() { sort.Slice(rs, func(i, j int) bool { return rs[i].Start < rs[j].Start }) }

// Memory is the private memory of one dumped process.
type Memory struct {
	PID, Parent uint32
	MM          *mm.MmEntry
	PagesID     uint32
	Pages       *os.File
	Dumped      Runs
}

// ReadMemory calls use with the processes in dir, parents first. Zombies have no memory and are left out.
func ReadMemory(dir string, use func([]*Memory) error) error {
	tree, err := ReadEntries(filepath.Join(dir, "pstree.img"), &pstree.PstreeEntry{})
	if err != nil {
		return err
	}
	var processes []*Memory
	defer func() {
		for _, p := range processes {
			p.Pages.Close()
		}
	}()
	for _, entry := range tree {
		p := &Memory{PID: entry.GetPid(), Parent: entry.GetPpid()}
		if p.MM, err = ReadSingle(filepath.Join(dir, p.MMImage()), &mm.MmEntry{}); errors.Is(err, fs.ErrNotExist) {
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

func (p *Memory) MMImage() string      { return fmt.Sprintf("mm-%d.img", p.PID) }
func (p *Memory) PagemapImage() string { return fmt.Sprintf("pagemap-%d.img", p.PID) }
func (p *Memory) PagesImage() string   { return fmt.Sprintf("pages-%d.img", p.PagesID) }

func (p *Memory) readPagemap(dir string) error {
	img, err := Decode(filepath.Join(dir, p.PagemapImage()), &pagemap.PagemapHead{})
	if err != nil {
		return err
	}
	var offset uint64
	for _, entry := range img.Entries {
		switch entry := entry.Message.(type) {
		case *pagemap.PagemapHead:
			p.PagesID = entry.GetPagesId()
			if p.Pages, err = os.Open(filepath.Join(dir, p.PagesImage())); err != nil {
				return err
			}
		case *pagemap.PagemapEntry:
			if crit.EffectivePagemapFlags(entry)&^crit.PagemapLazy != crit.PagemapPresent || entry.GetBlocks() != nil {
				return fmt.Errorf("%s has compressed or incremental pages; remove that option from CRIU's default.conf", p.PagemapImage())
			}
			size := crit.PagemapPageCount(entry) * PageSize
			p.Dumped = p.Dumped.Add(Run{Range{entry.GetVaddr(), entry.GetVaddr() + size}, p.Pages, offset})
			offset += size
		}
	}
	return nil
}

// Read fills buf from addr. It reports false if those bytes were not dumped.
func (p *Memory) Read(addr uint64, buf []byte) (bool, error) {
	found := p.Dumped.Within(Range{addr, addr + uint64(len(buf))})
	if len(found) != 1 || found[0].Size() != uint64(len(buf)) {
		return false, nil
	}
	_, err := p.Pages.ReadAt(buf, int64(found[0].Offset))
	return err == nil, err
}

// Word is zero where nothing was dumped.
func (p *Memory) Word(addr uint64) uint64 {
	var buf [WordSize]byte
	_, _ = p.Read(addr, buf[:]) // what cannot be read confirms nothing
	return binary.NativeEndian.Uint64(buf[:])
}

// ApartFrom returns p as if the spans had not been dumped. They are sorted, and do not overlap.
func (p *Memory) ApartFrom(spans ...Range) *Memory {
	var holes Runs
	for _, s := range spans {
		holes = holes.Add(Run{Range: s})
	}
	rest := *p
	rest.Dumped = p.Dumped.Without(holes)
	return &rest
}

// AreasWithin returns the VMAs that overlap s.
func (p *Memory) AreasWithin(s Range) []*vma.VmaEntry {
	areas := p.MM.GetVmas()
	first := sort.Search(len(areas), func(i int) bool { return areas[i].GetEnd() > s.Start })
	last := first
	for last < len(areas) && areas[last].GetStart() < s.End {
		last++
	}
	return areas[first:last]
}

// Write stores the process's VMAs in dir, with content as the pages that CRIU copies into them.
func (p *Memory) Write(dir string, content Runs) error {
	pages, err := Replace(filepath.Join(dir, p.PagesImage()))
	if err != nil {
		return err
	}
	entries := []proto.Message{&pagemap.PagemapHead{PagesId: &p.PagesID}}
	for _, r := range content {
		if err := r.CopyTo(pages); err != nil {
			return errors.Join(err, pages.Close())
		}
		count := r.Size() / PageSize
		entries = append(entries, &pagemap.PagemapEntry{
			Vaddr: &r.Start, NrPages: &count, CompatNrPages: new(uint32(count)), Flags: new(uint32(crit.PagemapPresent)),
		})
	}
	return errors.Join(
		pages.Close(),
		WriteEntries(filepath.Join(dir, p.PagemapImage()), "PAGEMAP", entries...),
		WriteEntries(filepath.Join(dir, p.MMImage()), "MM", p.MM),
	)
}

func (r Run) CopyTo(dst *os.File) error {
	// From the file's own position, io.CopyN becomes copy_file_range.
	if _, err := r.File.Seek(int64(r.Offset), io.SeekStart); err != nil {
		return err
	}
	_, err := io.CopyN(dst, r.File, int64(r.Size()))
	return err
}
