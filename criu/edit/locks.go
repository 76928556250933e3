package edit

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/checkpoint-restore/go-criu/v8/crit/images/fdinfo"
	filelock "github.com/checkpoint-restore/go-criu/v8/crit/images/file-lock"
	"github.com/checkpoint-restore/go-criu/v8/crit/images/vma"
	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/criu"
	"github.com/rekindle-dev/rekindle/criu/image"
)

// To close any descriptor of a file gives up the process's POSIX locks on it. CRIU takes the locks first, and then
// opens and closes each mapped file. So a clone would lose the locks by which SQLite's WAL and LMDB know that they
// are in use, and the next process to open them would reset their shared memory.

// readPOSIXLocks returns the descriptors by which each process holds such a lock.
func readPOSIXLocks(dir string) (map[uint32][]uint32, error) {
	const posixLock = 1 // CRIU's FL_POSIX
	locks, err := image.ReadEntries(filepath.Join(dir, "filelocks.img"), &filelock.FileLockEntry{})
	byPID := map[uint32][]uint32{}
	for _, lock := range locks {
		pid := uint32(lock.GetPid())
		if lock.GetFlag()&posixLock != 0 {
			byPID[pid] = append(byPID[pid], uint32(lock.GetFd()))
		}
	}
	return byPID, err
}

// A lockedArea is a shared mapping of a file that its process has locked, and a descriptor that it can be made from.
type lockedArea struct {
	PID        uint32 `json:"pid"`
	Start      uint64 `json:"start"`
	Descriptor uint32 `json:"descriptor"`
}

// A fileKey is the same for each opening of one file, even of one that has no name.
type fileKey struct {
	name          string
	ghost, memory uint32
}

// An opening is a regular file or a memfd, as one descriptor or mapping has it.
type opening struct {
	file   fileKey
	access uint32
}

// openings are by the file's ID.
type openings map[uint64]opening

func openingsOf(dump *image.Dump) openings {
	ghosts := map[uint32]uint32{}
	for _, r := range dump.Remaps {
		ghosts[r.GetOrigId()] = r.GetRemapId()
	}
	byID := openings{}
	for _, file := range dump.Files {
		id := file.GetId()
		reg := file.GetReg()
		if reg != nil && reg.GetFlags()&unix.O_PATH == 0 {
			byID[uint64(id)] = opening{fileKey{name: reg.GetName(), ghost: ghosts[id]}, reg.GetFlags() & unix.O_ACCMODE}
		}
		memfd := file.GetMemfd()
		if memfd != nil {
			byID[uint64(id)] = opening{fileKey{name: "a memfd", memory: memfd.GetInodeId()}, memfd.GetFlags() & unix.O_ACCMODE}
		}
	}
	return byID
}

// findLockedAreas returns a [criu.Refusal] for a lock that cannot be kept.
func findLockedAreas(p *image.Process, fds []*fdinfo.FdinfoEntry, locked []uint32, byID openings) ([]lockedArea, error) {
	isLocked := map[fileKey]bool{}
	byOpening := map[opening]uint32{}
	slices.Sort(locked)
	for _, entry := range fds {
		if o, ok := byID[uint64(entry.GetId())]; ok {
			byOpening[o] = entry.GetFd()
			if _, found := slices.BinarySearch(locked, entry.GetFd()); found {
				isLocked[o.file] = true
			}
		}
	}
	var areas []lockedArea
	for _, area := range p.MM.GetVmas() {
		file := byID[area.GetShmid()].file
		if area.GetStatus()&(image.VMAFileShared|image.VMAFilePrivate) == 0 || !isLocked[file] {
			continue
		}
		descriptor, ok := descriptorFor(area, file, byOpening)
		if !ok {
			return nil, criu.Refuse("%q is locked, and mapped in a way with which CRIU loses the lock; "+
				"unlock or unmap it in preCheckpoint", file.name)
		}
		areas = append(areas, lockedArea{PID: p.PID, Start: area.GetStart(), Descriptor: descriptor})
	}
	return areas, nil
}

func descriptorFor(area *vma.VmaEntry, file fileKey, byOpening map[opening]uint32) (uint32, bool) {
	if area.GetStatus()&image.VMAFileShared == 0 {
		return 0, false // CRIU must know a private mapping as such, to bring back its pages
	}
	if descriptor, ok := byOpening[opening{file, area.GetFdflags() & unix.O_ACCMODE}]; ok {
		return descriptor, true
	}
	descriptor, ok := byOpening[opening{file, unix.O_RDWR}]
	return descriptor, ok
}

// keepLocks hides from CRIU that the areas are of files. It then maps each from the descriptor that
// the image names, and closes nothing.
func keepLocks(all *editors, areas []lockedArea) error {
	for _, locked := range areas {
		e := all.byPID[locked.PID]
		if e == nil {
			return fmt.Errorf("keep the locks of process %d: it is not in the dump", locked.PID)
		}
		found, _ := e.AreaAt(locked.Start)
		area := found.VMA
		if area.GetStatus()&image.VMAFileShared == 0 {
			return fmt.Errorf("keep the locks of process %d: %#x is not in a shared mapping", locked.PID, locked.Start)
		}
		area.Status = new(area.GetStatus() &^ (image.VMAFileShared | image.VMAMemfd))
		area.Fd = new(int64(locked.Descriptor))
		e.areasChanged = true
	}
	return nil
}
