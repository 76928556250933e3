package memory

import (
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/checkpoint-restore/go-criu/v8/crit/images/fdinfo"
	"github.com/checkpoint-restore/go-criu/v8/crit/images/vma"
	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/criu/image"
	"github.com/rekindle-dev/rekindle/criu/memory/guard"
)

// Fold undoes Derive in a dump of a restored container, so that it stands alone: mappings of the
// page files at mountPoint become anonymous memory again, with the bytes that they showed.
// pagesDir is the directory that is mounted there.
func Fold(dumpDir, mountPoint, pagesDir string) error {
	return fold(dumpDir, mountPoint, pagesDir, false)
}

// Inherit is Fold that copies little. The dump gets a hard link to each page file of which a process still
// maps half, so it takes at most twice the room.
func Inherit(dumpDir, mountPoint, pagesDir string) error {
	return fold(dumpDir, mountPoint, pagesDir, true)
}

func fold(dumpDir, mountPoint, pagesDir string, inherit bool) error {
	dump, err := image.Open(dumpDir)
	if err != nil {
		return err
	}
	isPageFile := func(file *fdinfo.FileEntry) bool { return path.Dir(file.GetReg().GetName()) == mountPoint }
	// A clone may have replaced all its mappings, and one from before there was a guard has only those.
	if guarded, err := guard.IsIn(dump); err != nil || !guarded && !slices.ContainsFunc(dump.Files, isPageFile) {
		return err
	}
	pageFiles := map[uint64]*os.File{}
	for _, file := range dump.Files {
		if !isPageFile(file) {
			continue
		}
		f, err := os.OpenInRoot(pagesDir, path.Base(file.GetReg().GetName()))
		if err != nil {
			return err
		}
		defer f.Close()
		pageFiles[uint64(file.GetId())] = f
	}
	descriptors, err := dump.AllDescriptors()
	if err != nil {
		return err
	}
	if slices.ContainsFunc(descriptors, func(fd *fdinfo.FdinfoEntry) bool { return pageFiles[uint64(fd.GetId())] != nil }) {
		return fmt.Errorf("the process has a file in %s open; close it in preCheckpoint", mountPoint)
	}
	err = dump.ReadProcesses(context.Background(), nil, func(processes []*image.Process) error {
		unwritten := map[*image.Process]image.Runs{}
		for _, p := range processes {
			unwritten[p] = unmap(p, pageFiles)
		}
		linked := links{}
		defer linked.close()
		if inherit {
			if err := linked.make(unwritten, dumpDir); err != nil {
				return err
			}
		}
		for _, p := range processes {
			if err := foldProcess(p, unwritten[p], linked, dumpDir); err != nil {
				return err
			}
		}
		return guard.Strip(dump, processes)
	})
	if err != nil {
		return err
	}
	dump.Files = slices.DeleteFunc(dump.Files, isPageFile)
	return dump.WriteFiles(dumpDir)
}

// unmap returns the pages that still equal a page file. CRIU has dumped those that the process wrote.
func unmap(p *image.Process, pageFiles map[uint64]*os.File) image.Runs {
	var mapped image.Runs
	for _, area := range p.Areas {
		entry := area.VMA
		file := pageFiles[entry.GetShmid()]
		if file == nil || entry.GetStatus()&image.VMAFilePrivate == 0 {
			continue
		}
		mapped = append(mapped, image.Run{Range: area.Range, File: file, Offset: area.Offset})
		entry.Status = new(entry.GetStatus()&^image.VMAFilePrivate | image.VMAAnonPrivate)
		entry.Flags = new(entry.GetFlags() | unix.MAP_ANONYMOUS)
		entry.Shmid = new(uint64(0))
		entry.Pgoff = new(uint64(0))
		entry.Fdflags = nil
	}
	p.MM.Vmas = joinAnonymous(p.MM.GetVmas())
	return mapped.Without(p.Pages)
}

func foldProcess(p *image.Process, unwritten image.Runs, linked links, dumpDir string) error {
	var copied, inherited image.Runs
	for _, r := range unwritten {
		if link := linked[r.File]; link != nil && r.Size() >= minRegionSize {
			r.File = link
			inherited = append(inherited, r)
		} else {
			copied = append(copied, r)
		}
	}
	err := p.WriteMM(dumpDir)
	if err == nil && len(inherited) > 0 {
		err = p.Inherit(inherited)
	}
	if err == nil && len(copied) > 0 {
		err = p.WritePages(dumpDir, image.Merge(copied, p.Pages))
	}
	return err
}

// links has the dump's own link to each page file that it inherits from.
type links map[*os.File]*os.File

func (l links) make(unwritten map[*image.Process]image.Runs, dumpDir string) error {
	for _, runs := range unwritten {
		used := map[*os.File]uint64{}
		for _, r := range runs {
			if r.Size() >= minRegionSize {
				used[r.File] += r.Size()
			}
		}
		for file, size := range used {
			info, err := file.Stat()
			if err != nil {
				return err
			}
			if l[file] != nil || size < max(uint64(info.Size())/2, minProcessSize) {
				continue
			}
			link := filepath.Join(dumpDir, fmt.Sprintf("earlier-pages-%d.img", len(l)))
			if err := os.Link(file.Name(), link); err != nil {
				return err
			}
			if l[file], err = os.Open(link); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l links) close() {
	for _, link := range l {
		link.Close()
	}
}

// joinAnonymous makes one VMA of the pieces that mapping and repairs have cut, since mremap takes no range of two.
func joinAnonymous(entries []*vma.VmaEntry) (joined []*vma.VmaEntry) {
	for _, entry := range entries {
		if n := len(joined); n > 0 && continues(joined[n-1], entry) {
			joined[n-1].End = entry.End
			joined[n-1].Status = new(joined[n-1].GetStatus() | entry.GetStatus())
		} else {
			joined = append(joined, entry)
		}
	}
	return joined
}

func continues(a, b *vma.VmaEntry) bool {
	return a.GetEnd() == b.GetStart() && isPlain(a) && isPlain(b) &&
		a.GetProt() == b.GetProt() && a.GetFlags() == b.GetFlags() && a.GetMadv() == b.GetMadv()
}
