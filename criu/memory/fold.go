package memory

import (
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
	files, err := image.ReadFiles(dumpDir)
	if err != nil {
		return err
	}
	pageFiles := map[uint64]*os.File{}
	defer func() {
		for _, f := range pageFiles {
			f.Close()
		}
	}()
	for _, file := range files {
		if dir, name := path.Split(file.GetReg().GetName()); dir == mountPoint+"/" {
			if pageFiles[uint64(file.GetId())], err = os.OpenInRoot(pagesDir, name); err != nil {
				return err
			}
		}
	}
	if len(pageFiles) == 0 {
		return nil
	}
	if err := refuseDescriptors(dumpDir, pageFiles, mountPoint); err != nil {
		return err
	}
	err = image.ReadMemory(dumpDir, func(processes []*image.Memory) error {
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
	return image.WriteFiles(dumpDir, slices.DeleteFunc(files, func(file *fdinfo.FileEntry) bool {
		return pageFiles[uint64(file.GetId())] != nil
	}))
}

func refuseDescriptors(dumpDir string, pageFiles map[uint64]*os.File, mountPoint string) error {
	tables, err := image.Glob(dumpDir, "fdinfo")
	if err != nil {
		return err
	}
	for _, table := range tables {
		descriptors, err := image.ReadEntries(table, &fdinfo.FdinfoEntry{})
		if err != nil {
			return err
		}
		if slices.ContainsFunc(descriptors, func(fd *fdinfo.FdinfoEntry) bool { return pageFiles[uint64(fd.GetId())] != nil }) {
			return fmt.Errorf("the process has a file in %s open; close it in preCheckpoint", mountPoint)
		}
	}
	return nil
}

func foldProcess(p *image.Memory, pageFiles map[uint64]*os.File, dumpDir string) error {
	var mapped image.Runs
	for _, area := range p.MM.GetVmas() {
		file := pageFiles[area.GetShmid()]
		if file == nil || area.GetStatus()&image.VMAFilePrivate == 0 {
			continue
		}
		mapped = append(mapped, image.Run{image.RangeOf(area), file, area.GetPgoff()})
		area.Status = new(area.GetStatus()&^image.VMAFilePrivate | image.VMAAnonPrivate)
		area.Flags = new(area.GetFlags() | unix.MAP_ANONYMOUS)
		area.Shmid, area.Pgoff, area.Fdflags = new(uint64(0)), new(uint64(0)), nil
	}
	if len(mapped) == 0 {
		return nil
	}
	// CRIU dumped the pages that the process wrote. The others still equal the page file.
	content := append(mapped.Without(p.Dumped), p.Dumped...)
	content.Sort()
	return p.Write(dumpDir, content)
}
