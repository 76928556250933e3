package image

import (
	"slices"

	"github.com/checkpoint-restore/go-criu/v8/crit/images/mm"
	"golang.org/x/sys/unix"
)

// HeldFile is a path that a process has open or mapped. One that it only watches, or uses as a
// directory, has the mode of a directory.
type HeldFile struct {
	Path     string
	Mode     uint32 // st_mode
	Writable bool
}

// HeldFiles lists what the processes dumped into dir hold by path.
func HeldFiles(dir string) ([]HeldFile, error) {
	dump, err := Open(dir)
	if err != nil {
		return nil, err
	}
	mappedForWriting, err := writableMappings(dir)
	if err != nil {
		return nil, err
	}
	var held []HeldFile
	for _, file := range dump.Files {
		reg := file.GetReg()
		if reg != nil {
			held = append(held, HeldFile{
				Path:     reg.GetName(),
				Mode:     reg.GetMode(),
				Writable: reg.GetFlags()&unix.O_ACCMODE != unix.O_RDONLY || mappedForWriting[uint64(file.GetId())],
			})
		}
		for _, watch := range file.GetIfy().GetWd() {
			held = append(held, HeldFile{Path: watch.GetFHandle().GetPath(), Mode: unix.S_IFDIR})
		}
	}
	return held, nil
}

// writableMappings finds the IDs of files that are written through memory. CRIU keeps that with
// the mapping and not with the file.
func writableMappings(dir string) (map[uint64]bool, error) {
	processes, err := ReadAll(dir, "mm", &mm.MmEntry{})
	ids := map[uint64]bool{}
	for _, memory := range processes {
		for _, area := range memory.GetVmas() {
			if area.GetStatus()&VMAFileShared != 0 && area.GetFdflags()&unix.O_ACCMODE != unix.O_RDONLY {
				ids[area.GetShmid()] = true
			}
		}
	}
	return ids, err
}

// HasSystemVIPC reports whether the dump in dir holds System V objects. CRIU writes no empty image.
func HasSystemVIPC(dir string) bool {
	return slices.ContainsFunc([]string{"ipcns-shm", "ipcns-sem", "ipcns-msg"}, func(kind string) bool {
		images, _ := Glob(dir, kind) // the restore fails by itself if dir cannot be read
		return len(images) > 0
	})
}
