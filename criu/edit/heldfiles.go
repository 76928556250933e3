package edit

import (
	"slices"

	"github.com/checkpoint-restore/go-criu/v8/crit/images/fdinfo"
	"github.com/checkpoint-restore/go-criu/v8/crit/images/regfile"
	remap "github.com/checkpoint-restore/go-criu/v8/crit/images/remap-file-path"
	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/criu"
	"github.com/rekindle-dev/rekindle/criu/image"
)

// Relink gives files that have lost one of their names the name that they still have. CRIU refers to them
// by links of its own, which it removes again when it leaves the source running.
func Relink(dir string, names map[string]string) error {
	dump, err := image.Open(dir)
	if err != nil {
		return err
	}
	linked := map[uint32]bool{}
	links := map[uint32]bool{}
	for _, r := range dump.Remaps {
		if r.GetRemapType() == remap.RemapType_LINKED {
			linked[r.GetOrigId()] = true
			links[r.GetRemapId()] = true
		}
	}
	if len(linked) == 0 {
		return nil
	}
	for _, file := range dump.Files {
		if !linked[file.GetId()] {
			continue
		}
		name, ok := names[file.GetReg().GetName()]
		if !ok {
			return criu.Refuse("%q was deleted while in use, and has another name that cannot be found; close it in preCheckpoint",
				file.GetReg().GetName())
		}
		file.Reg.Name = &name
	}
	if err := dump.DropRemaps(linked); err != nil {
		return err
	}
	dump.Files = slices.DeleteFunc(dump.Files, func(file *fdinfo.FileEntry) bool { return links[file.GetId()] })
	return dump.WriteFiles(dir)
}

// renewFiles points files and watches at the destination's own versions, even those that had been deleted.
func renewFiles(dump *image.Dump, renewed map[string]string) error {
	ids := map[uint32]bool{}
	for _, file := range dump.Files {
		if path, ok := renewed[file.GetReg().GetName()]; ok {
			file.Reg.Name = &path
			// Without a size and a build ID, CRIU accepts whatever content it finds.
			file.Reg.Size = nil
			file.Reg.BuildId = nil
			ids[file.GetId()] = true
		}
		for _, watch := range file.GetIfy().GetWd() {
			if path, ok := renewed[watch.GetFHandle().GetPath()]; ok {
				watch.FHandle.Path = &path
			}
		}
	}
	return dump.DropRemaps(ids)
}

func allowResizing(dump *image.Dump, resizable func(path string) bool) {
	for _, file := range dump.Files {
		if resizable != nil && file.GetReg() != nil && resizable(file.GetReg().GetName()) {
			file.Reg.Size = nil
		}
	}
}

// namedFiles are regular files that still have their names, by ID or by descriptor.
type namedFiles map[uint32]*regfile.RegFileEntry

func namedFilesByID(dump *image.Dump) namedFiles {
	byID := namedFiles{}
	for _, file := range dump.Files {
		if file.GetReg().GetMode()&unix.S_IFMT == unix.S_IFREG {
			byID[file.GetId()] = file.GetReg()
		}
	}
	for _, deleted := range dump.Remaps {
		delete(byID, deleted.GetOrigId())
	}
	return byID
}

// openedBy returns those that one process has open, by descriptor.
func (byID namedFiles) openedBy(descriptors []*fdinfo.FdinfoEntry) namedFiles {
	held := namedFiles{}
	for _, fd := range descriptors {
		if file, ok := byID[fd.GetId()]; ok {
			held[fd.GetFd()] = file
		}
	}
	return held
}

// openFiles returns the named files that any process has open, some of them more than once.
func openFiles(dump *image.Dump) ([]*regfile.RegFileEntry, error) {
	descriptors, err := dump.AllDescriptors()
	byID := namedFilesByID(dump)
	var files []*regfile.RegFileEntry
	for _, fd := range descriptors {
		if file, ok := byID[fd.GetId()]; ok {
			files = append(files, file)
		}
	}
	return files, err
}
