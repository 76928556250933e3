package criu

import (
	"fmt"
	"os"
	"path"
	"slices"

	"github.com/checkpoint-restore/go-criu/v8/crit/images/fdinfo"
	"golang.org/x/sys/unix"
)

// Fold undoes Derive in a dump of a restored container, so that it stands alone: mappings of the
// page files at mountPoint become anonymous memory again, with the bytes that they showed.
// pagesDir is the directory that is mounted there.
func Fold(dumpDir, mountPoint, pagesDir string) error {
	files, err := readFiles(dumpDir)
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
	err = eachProcess(dumpDir, func(processes []*process) error {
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
	return writeFiles(dumpDir, slices.DeleteFunc(files, func(file *fdinfo.FileEntry) bool {
		return pageFiles[uint64(file.GetId())] != nil
	}))
}

func refuseDescriptors(dumpDir string, pageFiles map[uint64]*os.File, mountPoint string) error {
	tables, err := imagesNamed(dumpDir, "fdinfo")
	if err != nil {
		return err
	}
	for _, table := range tables {
		descriptors, err := readEntries(table, &fdinfo.FdinfoEntry{})
		if err != nil {
			return err
		}
		if slices.ContainsFunc(descriptors, func(fd *fdinfo.FdinfoEntry) bool { return pageFiles[uint64(fd.GetId())] != nil }) {
			return fmt.Errorf("the process has a file in %s open; close it in preCheckpoint", mountPoint)
		}
	}
	return nil
}

func foldProcess(p *process, pageFiles map[uint64]*os.File, dumpDir string) error {
	var mapped runs
	for _, area := range p.mm.GetVmas() {
		file := pageFiles[area.GetShmid()]
		if file == nil || area.GetStatus()&vmaFilePrivate == 0 {
			continue
		}
		mapped = append(mapped, run{spanOf(area), file, area.GetPgoff()})
		area.Status = new(area.GetStatus()&^vmaFilePrivate | vmaAnonPrivate)
		area.Flags = new(area.GetFlags() | unix.MAP_ANONYMOUS)
		area.Shmid, area.Pgoff, area.Fdflags = new(uint64(0)), new(uint64(0)), nil
	}
	if len(mapped) == 0 {
		return nil
	}
	// CRIU dumped the pages that the process wrote. The others still equal the page file.
	content := append(mapped.without(p.dumped), p.dumped...)
	content.sort()
	return p.write(dumpDir, content)
}
