package edit

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"

	"github.com/checkpoint-restore/go-criu/v8/crit"
	"github.com/checkpoint-restore/go-criu/v8/crit/images/fdinfo"
	"github.com/checkpoint-restore/go-criu/v8/crit/images/pagemap"
	"github.com/checkpoint-restore/go-criu/v8/crit/images/vma"
	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"

	"github.com/rekindle-dev/rekindle/criu/image"
)

// parentDir is where CRIU looks for the pages that an incremental dump leaves out.
const parentDir = "parent"

// maxEditedBytes bounds the pages that one restore reads and patches. A JVM with 10,000 threads takes a sixth of it.
const maxEditedBytes = 256 << 20

// An editor changes the memory of one dumped process. Page files are shared by all clones, so it
// leaves them alone: it makes the dump the parent of an incremental one, which holds the changed pages.
type editor struct {
	*image.Memory
	*editors
	// loaded has the pages that were read or patched, by address.
	loaded       map[uint64][]byte
	patched      map[uint64]bool
	areasChanged bool
}

// editors are those of one dump.
type editors struct {
	byPID       map[uint32]*editor
	files       []*fdinfo.FileEntry
	locate      image.Locator
	loadedBytes uint64
	// stored are the patches so far, in order.
	stored []image.Patch
}

// editMemory lets edit change the processes in dir, and then stores the changes there.
func editMemory(dir string, files []*fdinfo.FileEntry, locate image.Locator, edit func(*editors) error) error {
	return image.ReadMemory(dir, func(processes []*image.Memory) error {
		all := &editors{byPID: map[uint32]*editor{}, files: files, locate: locate}
		for _, p := range processes {
			all.byPID[p.PID] = &editor{Memory: p, editors: all, loaded: map[uint64][]byte{}, patched: map[uint64]bool{}}
		}
		if err := edit(all); err != nil {
			return err
		}
		for _, e := range all.byPID {
			if err := e.save(dir); err != nil {
				return fmt.Errorf("patch the memory of process %d: %w", e.PID, err)
			}
		}
		return nil
	})
}

func (all *editors) apply(patches []image.Patch) error {
	for _, patch := range patches {
		e := all.byPID[patch.PID]
		if e == nil {
			return fmt.Errorf("patch process %d: it is not in the dump", patch.PID)
		}
		if err := e.store(patch.Addr, patch.Data); err != nil {
			return fmt.Errorf("patch process %d: %w", patch.PID, err)
		}
	}
	return nil
}

// takePatches returns what has been stored, and keeps it out of the images.
func (all *editors) takePatches() []image.Patch {
	for _, e := range all.byPID {
		clear(e.patched)
	}
	return all.stored
}

// load fills buf with what the clone is going to find at addr.
func (e *editor) load(addr uint64, buf []byte) error {
	return e.eachPage(addr, buf, func(_ uint64, memory, part []byte) { copy(part, memory) })
}

// store makes the clone find data at addr.
func (e *editor) store(addr uint64, data []byte) error {
	e.stored = append(e.stored, image.Patch{e.PID, addr, slices.Clone(data)})
	return e.eachPage(addr, data, func(page uint64, memory, part []byte) {
		copy(memory, part)
		e.patched[page] = true
	})
}

// eachPage pairs the parts of buf with the memory from addr on.
func (e *editor) eachPage(addr uint64, buf []byte, use func(page uint64, memory, part []byte)) error {
	if addr > math.MaxUint64-uint64(len(buf)) {
		return fmt.Errorf("%#x is not in private memory", addr)
	}
	for len(buf) > 0 {
		offset := addr % image.PageSize
		memory, err := e.page(addr - offset)
		if err != nil {
			return err
		}
		n := min(image.PageSize-offset, uint64(len(buf)))
		use(addr-offset, memory[offset:offset+n], buf[:n])
		addr += n
		buf = buf[n:]
	}
	return nil
}

func (e *editor) page(addr uint64) ([]byte, error) {
	if page, ok := e.loaded[addr]; ok {
		return page, nil
	}
	area := e.areaAt(addr)
	if area.GetStatus()&image.VMARegular == 0 || area.GetStatus()&(image.VMAAnonPrivate|image.VMAFilePrivate) == 0 {
		return nil, fmt.Errorf("%#x is not in private memory", addr)
	}
	e.loadedBytes += image.PageSize
	if e.loadedBytes > maxEditedBytes {
		return nil, fmt.Errorf("the edits touch more than %d MiB of memory", maxEditedBytes>>20)
	}
	page := make([]byte, image.PageSize)
	dumped, err := e.Read(addr, page)
	if err != nil {
		return nil, err
	}
	if !dumped && area.GetStatus()&image.VMAFilePrivate != 0 {
		if err := e.readMapped(area, addr, page); err != nil {
			return nil, err
		}
	}
	e.loaded[addr] = page
	return page, nil
}

// areaAt returns nil where nothing is mapped, or where a guard region lies over the mapping.
func (e *editor) areaAt(addr uint64) *vma.VmaEntry {
	// CRIU lists guard regions last, so the list is not sorted.
	for _, area := range slices.Backward(e.MM.GetVmas()) {
		if addr < area.GetStart() || area.GetEnd() <= addr {
			continue
		}
		if area.GetStatus()&image.VMAGuard != 0 {
			return nil
		}
		return area
	}
	return nil
}

// readMapped reads a page that is still the file's, be that a library or a page file.
func (e *editor) readMapped(area *vma.VmaEntry, addr uint64, page []byte) error {
	at := slices.IndexFunc(e.files, func(file *fdinfo.FileEntry) bool { return uint64(file.GetId()) == area.GetShmid() })
	if at < 0 || e.files[at].GetReg() == nil {
		return fmt.Errorf("%#x is in a mapping of a file that has no path", addr)
	}
	f, err := e.locate.Open(e.files[at].GetReg().GetName())
	if err != nil {
		return err
	}
	defer f.Close()
	n, err := f.ReadAt(page, int64(area.GetPgoff()+addr-area.GetStart()))
	if n > 0 && errors.Is(err, io.EOF) {
		return nil // the rest of a file's last page reads as zeros
	}
	return err
}

func (e *editor) save(dir string) error {
	if e.areasChanged {
		if err := image.WriteEntries(filepath.Join(dir, e.MMImage()), "MM", e.MM); err != nil {
			return err
		}
	}
	if len(e.patched) == 0 {
		return nil
	}
	if err := os.MkdirAll(filepath.Join(dir, parentDir), 0o700); err != nil {
		return err
	}
	for _, name := range []string{e.PagemapImage(), e.PagesImage()} {
		if err := os.Rename(filepath.Join(dir, name), filepath.Join(dir, parentDir, name)); err != nil {
			return err
		}
	}
	pages, err := image.Replace(filepath.Join(dir, e.PagesImage()))
	if err != nil {
		return err
	}
	entries, err := e.writePages(pages)
	if err := errors.Join(err, pages.Close()); err != nil {
		return err
	}
	return image.WriteEntries(filepath.Join(dir, e.PagemapImage()), "PAGEMAP", entries...)
}

// writePages writes the incremental dump's pages, and returns its pagemap.
func (e *editor) writePages(pages *os.File) ([]proto.Message, error) {
	var patched image.Runs // of no file
	for _, addr := range slices.Sorted(maps.Keys(e.patched)) {
		patched = append(patched, image.Run{Range: image.Range{addr, addr + image.PageSize}})
	}
	// CRIU reads these areas from the newest page file, whatever the pagemap says.
	var neverInherited image.Runs
	for _, area := range e.MM.GetVmas() {
		if area.GetFlags()&unix.MAP_HUGETLB != 0 || area.GetStatus()&image.VMAPlugin != 0 {
			neverInherited = append(neverInherited, image.Run{Range: image.RangeOf(area)})
		}
	}
	kept := e.Dumped.Without(patched)
	inherited := kept.Without(neverInherited)
	all := slices.Concat(patched, inherited, kept.Without(inherited))
	all.Sort()

	entries := []proto.Message{&pagemap.PagemapHead{PagesId: &e.PagesID}}
	for _, r := range all {
		flags := uint32(crit.PagemapPresent)
		var err error
		switch {
		case r.File == nil:
			_, err = pages.Write(e.loaded[r.Start])
		case len(neverInherited.Within(r.Range)) > 0:
			err = r.CopyTo(pages)
		default:
			flags = uint32(crit.PagemapParent)
		}
		if err != nil {
			return nil, err
		}
		count := r.Size() / image.PageSize
		entries = append(entries, &pagemap.PagemapEntry{
			Vaddr: &r.Start, NrPages: &count, CompatNrPages: new(uint32(count)), Flags: &flags,
		})
	}
	return entries, nil
}
