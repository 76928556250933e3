package image

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/checkpoint-restore/go-criu/v8/crit"
	"github.com/checkpoint-restore/go-criu/v8/crit/images/pagemap"
	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"
)

// parentDir is where CRIU looks for the pages that an incremental dump leaves out.
const parentDir = "parent"

func (p *Process) pagemapImage() string { return fmt.Sprintf("pagemap-%d.img", p.PID) }
func (p *Process) pagesImage() string   { return fmt.Sprintf("pages-%d.img", p.pagesID) }

// openPages opens the page file, and lists what the pagemap says is in it.
func (p *Process) openPages() error {
	img, err := Decode(filepath.Join(p.dump.Dir, p.pagemapImage()), &pagemap.PagemapHead{})
	if err != nil {
		return err
	}
	var offset, fileSize, from uint64
	var previous Range
	for _, entry := range img.Entries {
		switch entry := entry.Message.(type) {
		case *pagemap.PagemapHead:
			p.pagesID = entry.GetPagesId()
			p.pageFile, err = os.Open(filepath.Join(p.dump.Dir, p.pagesImage()))
			if err != nil {
				return err
			}
			info, err := p.pageFile.Stat()
			if err != nil {
				return err
			}
			fileSize = uint64(info.Size())
		case *pagemap.PagemapEntry:
			if crit.EffectivePagemapFlags(entry)&^crit.PagemapLazy != crit.PagemapPresent || entry.GetBlocks() != nil {
				return fmt.Errorf("%s has compressed or incremental pages; remove that option from CRIU's default.conf", p.pagemapImage())
			}
			count := crit.PagemapPageCount(entry)
			if count > (fileSize-offset)/PageSize {
				return fmt.Errorf("%s is shorter than %s says", p.pagesImage(), p.pagemapImage())
			}
			r := Range{entry.GetVaddr(), entry.GetVaddr() + count*PageSize}
			if previous.Size() > 0 && r.Start == previous.Start && r.End >= previous.End { // that was padding, from Align
				p.Pages = p.Pages.cutAt(r.Start)
				from = r.Start
			}
			if count > 0 && !r.isPagesFrom(from) {
				return fmt.Errorf("%s is damaged: the pages at %#x are out of order", p.pagemapImage(), r.Start)
			}
			p.Pages = p.Pages.Add(Run{r, p.pageFile, offset})
			offset += r.Size()
			from = max(from, r.End)
			previous = r
		}
	}
	return nil
}

// WritePages stores content in dir, as the pages that CRIU copies into the process.
func (p *Process) WritePages(dir string, content Runs) error { return p.writePages(dir, content, nil) }

// WriteIncrement changes whole pages, by address. A page file is shared by all clones and must stay
// as it is, so the dump becomes the parent of an incremental one that holds the changed pages.
func (p *Process) WriteIncrement(pages map[uint64][]byte) error {
	dir := p.dump.Dir
	if err := os.MkdirAll(filepath.Join(dir, parentDir), 0o700); err != nil {
		return err
	}
	for _, name := range []string{p.pagemapImage(), p.pagesImage()} {
		if err := os.Rename(filepath.Join(dir, name), filepath.Join(dir, parentDir, name)); err != nil {
			return err
		}
	}
	var changed Runs
	for _, addr := range slices.Sorted(maps.Keys(pages)) {
		changed = append(changed, Run{Range: Range{addr, addr + PageSize}})
	}
	// CRIU reads these areas from the newest page file, whatever the pagemap says.
	var neverInherited Runs
	for _, area := range p.Areas {
		if area.VMA.GetFlags()&unix.MAP_HUGETLB != 0 || area.VMA.GetStatus()&vmaPlugin != 0 {
			neverInherited = append(neverInherited, Run{Range: area.Range})
		}
	}
	kept := p.Pages.Without(changed)
	inherited := kept.Without(neverInherited)
	for i := range inherited {
		inherited[i].File = nil
	}
	return p.writePages(dir, Merge(changed, inherited, kept.Without(inherited)), pages)
}

// writePages writes a page file and its pagemap. A run without a file is in changed, or else is left to the parent dump.
func (p *Process) writePages(dir string, content Runs, changed map[uint64][]byte) error {
	err := Replace(filepath.Join(dir, p.pagesImage()), func(pageFile *os.File) (err error) {
		for _, r := range content {
			switch {
			case r.File != nil:
				err = r.copyTo(pageFile)
			case changed[r.Start] != nil:
				_, err = pageFile.Write(changed[r.Start])
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return p.writePagemap(dir, content, changed)
}

func (p *Process) writePagemap(dir string, content []Run, changed map[uint64][]byte) error {
	entries := []proto.Message{&pagemap.PagemapHead{PagesId: &p.pagesID}}
	for _, r := range content {
		flags := uint32(crit.PagemapPresent)
		if r.File == nil && changed[r.Start] == nil {
			flags = uint32(crit.PagemapParent)
		}
		count := r.Size() / PageSize
		entries = append(entries, &pagemap.PagemapEntry{
			Vaddr: &r.Start, NrPages: &count, CompatNrPages: new(uint32(count)), Flags: &flags,
		})
	}
	return WriteEntries(filepath.Join(dir, p.pagemapImage()), "PAGEMAP", entries...)
}

// A Selection is those of a process's pages that CRIU is to copy. It names them by their place in the page file.
type Selection struct {
	PID     uint32   `json:"pid"`
	PagesID uint32   `json:"pagesID"`
	Extents []Extent `json:"extents,omitempty"`
}

// An Extent is a run whose file is not open.
type Extent struct {
	Range
	Offset uint64
	// File is "" for the process's own page file.
	File string `json:",omitempty"`
}

// Select takes runs of the process's own pages.
func (p *Process) Select(runs Runs) Selection {
	s := Selection{PID: p.PID, PagesID: p.pagesID}
	for _, r := range runs {
		extent := Extent{Range: r.Range, Offset: r.Offset}
		if r.File != p.pageFile {
			extent.File = filepath.Base(r.File.Name())
		}
		s.Extents = append(s.Extents, extent)
	}
	return s
}

// Narrow replaces the process's page file and pagemap in dir with ones that have only the selection.
func (s Selection) Narrow(dir string) error {
	p := &Process{PID: s.PID, pagesID: s.PagesID}
	files := pageFiles{}
	defer files.close()
	runs, err := files.runsOf(dir, s.Extents, p.pagesImage())
	if err != nil {
		return err
	}
	if err := p.WritePages(dir, runs); err != nil {
		return err
	}
	return os.RemoveAll(inheritedList(dir, s.PID))
}
