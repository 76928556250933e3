package edit

import (
	"errors"
	"path/filepath"
	"slices"

	"github.com/checkpoint-restore/go-criu/v8/crit/images/fdinfo"
	remap "github.com/checkpoint-restore/go-criu/v8/crit/images/remap-file-path"

	"github.com/rekindle-dev/rekindle/criu"
	"github.com/rekindle-dev/rekindle/criu/image"
)

// dropRemaps makes a restore open the files with those IDs by their names, like any other.
func dropRemaps(dir string, ids map[uint32]bool) error {
	remaps, err := image.ReadRemaps(dir)
	kept := slices.DeleteFunc(slices.Clone(remaps), func(r *remap.RemapFilePathEntry) bool { return ids[r.GetOrigId()] })
	if len(kept) == len(remaps) {
		return err
	}
	return image.WriteEntries(filepath.Join(dir, image.RemapImage), "REMAP_FPATH", kept...)
}

// Relink gives the files of [Survey.Unlinked] the names that they still have. CRIU refers to them
// by links of its own, which it removes again when it leaves the source running.
func Relink(dir string, names map[string]string) error {
	remaps, err := image.ReadRemaps(dir)
	if err != nil {
		return err
	}
	linked, links := map[uint32]bool{}, map[uint32]bool{}
	for _, r := range remaps {
		if r.GetRemapType() == remap.RemapType_LINKED {
			linked[r.GetOrigId()], links[r.GetRemapId()] = true, true
		}
	}
	if len(linked) == 0 {
		return nil
	}
	files, err := image.ReadFiles(dir)
	if err != nil {
		return err
	}
	for _, file := range files {
		if !linked[file.GetId()] {
			continue
		}
		name, ok := names[file.GetReg().GetName()]
		if !ok {
			return criu.Refuse("%q was deleted while in use, and has another name that cannot be found; close it in preCheckpoint", file.GetReg().GetName())
		}
		file.Reg.Name = &name
	}
	files = slices.DeleteFunc(files, func(file *fdinfo.FileEntry) bool { return links[file.GetId()] })
	return errors.Join(dropRemaps(dir, linked), image.WriteFiles(dir, files))
}

// renew points files and watches at the destination's own versions, even those that had been deleted.
func renew(dir string, files []*fdinfo.FileEntry, renewed map[string]string) error {
	ids := map[uint32]bool{}
	for _, file := range files {
		if path, ok := renewed[file.GetReg().GetName()]; ok {
			// Without a size CRIU accepts whatever content it finds.
			file.Reg.Name, file.Reg.Size, file.Reg.BuildId = &path, nil, nil
			ids[file.GetId()] = true
		}
		for _, watch := range file.GetIfy().GetWd() {
			if path, ok := renewed[watch.GetFHandle().GetPath()]; ok {
				watch.FHandle.Path = &path
			}
		}
	}
	if len(ids) == 0 {
		return nil
	}
	return dropRemaps(dir, ids)
}
