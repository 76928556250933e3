package memory

import (
	"context"
	"fmt"
	"os"
	"path"
	"slices"

	"github.com/checkpoint-restore/go-criu/v8/crit/images/fdinfo"
	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/criu/image"
)

// Fold undoes Derive in a dump of a restored container, so that it stands alone: mappings of the
// page files at mountPoint become anonymous memory again, with the bytes that they showed.
// pagesDir is the directory that is mounted there.
func Fold(dumpDir, mountPoint, pagesDir string) error {
	dump, err := image.Open(dumpDir)
	if err != nil {
		return err
	}
	pageFiles := map[uint64]*os.File{}
	for _, file := range dump.Files {
		dir, name := path.Split(file.GetReg().GetName())
		if dir != mountPoint+"/" {
			continue
		}
		f, err := os.OpenInRoot(pagesDir, name)
		if err != nil {
			return err
		}
		defer f.Close()
		pageFiles[uint64(file.GetId())] = f
	}
	if len(pageFiles) == 0 {
		return nil
	}
	descriptors, err := dump.AllDescriptors()
	if err != nil {
		return err
	}
	if slices.ContainsFunc(descriptors, func(fd *fdinfo.FdinfoEntry) bool { return pageFiles[uint64(fd.GetId())] != nil }) {
		return fmt.Errorf("the process has a file in %s open; close it in preCheckpoint", mountPoint)
	}
	err = dump.ReadProcesses(context.Background(), nil, func(processes []*image.Process) error {
		for _, p := range processes {
			if err := foldProcess(p, pageFiles, dumpDir); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	dump.Files = slices.DeleteFunc(dump.Files, func(file *fdinfo.FileEntry) bool { return pageFiles[uint64(file.GetId())] != nil })
	return dump.WriteFiles(dumpDir)
}

func foldProcess(p *image.Process, pageFiles map[uint64]*os.File, dumpDir string) error {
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
	if len(mapped) == 0 {
		return nil
	}
	if err := p.WriteMM(dumpDir); err != nil {
		return err
	}
	// CRIU dumped the pages that the process wrote. The others still equal the page file.
	return p.WritePages(dumpDir, image.Merge(mapped.Without(p.Pages), p.Pages))
}
