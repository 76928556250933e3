package edit

import (
	"bytes"
	"context"
	"time"

	"github.com/checkpoint-restore/go-criu/v8/crit/images/mnt"
	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/criu/image"
)

// LateNotes does at a restore what the capture of a dump without notes did not, and returns a [Refusal] where a
// capture now would. dir holds the images as they were dumped, and locate finds the clone's files.
func LateNotes(ctx context.Context, dir string, locate image.Locator, dumped time.Time, variables map[string]string) (Notes, error) {
	held, err := readDescriptors(dir)
	if err != nil {
		return Notes{}, err
	}
	frozen := Frozen{databases: findDatabases(held, locate)}
	for i := range frozen.databases {
		frozen.databases[i].inode = nil // that is the clone's, and the source's is not known
	}
	devices, err := readDevices(dir)
	if err != nil {
		return Notes{}, err
	}
	notes := Notes{Dumped: Moment{Wall: dumped}, Variables: variables}
	err = notes.search(ctx, dir, locate, frozen, func(p *image.Process) []inodeUse { return findLibrariesByDevice(p, devices) })
	return notes, err
}

// readDevices returns the device that each file was on in the source, by path. A dump has no inode numbers.
func readDevices(dir string) (map[string]uint64, error) {
	tables, err := image.Glob(dir, "mountpoints")
	if err != nil {
		return nil, err
	}
	byMount := map[int32]uint64{}
	for _, table := range tables {
		mounts, err := image.ReadEntries(table, &mnt.MntEntry{})
		if err != nil {
			return nil, err
		}
		for _, m := range mounts {
			const minorBits = 20 // in the kernel's own encoding
			byMount[int32(m.GetMntId())] = unix.Mkdev(m.GetRootDev()>>minorBits, m.GetRootDev()&(1<<minorBits-1))
		}
	}
	open, err := readOpenFiles(dir)
	if err != nil {
		return nil, err
	}
	devices := map[string]uint64{}
	for _, file := range open.byID {
		if device, ok := byMount[file.GetMntId()]; ok {
			devices[file.GetName()] = device
		}
	}
	return devices, nil
}

// findLibrariesByDevice is findLoadedLibraries without the source's inode numbers. A device alone is a small
// number, and proves nothing. The proof is that most libraries have theirs at one offset, and at no other.
func findLibrariesByDevice(p *image.Process, devices map[string]uint64) []inodeUse {
	libraries := loadedLibraries(p)
	byOffset := map[int][]inodeUse{}
	for _, library := range libraries {
		device, ok := devices[library.path]
		if !ok {
			continue
		}
		noInode := inodeBytes(image.Inode{Dev: device})
		linkMap := readUpTo(p, library.linkMap, linkMapReach)
		for at := 0; at+len(noInode) <= len(linkMap); at += image.WordSize {
			addr := library.linkMap + uint64(at)
			found := bytes.HasPrefix(linkMap[at:], noInode[:image.WordSize]) && !bytes.HasPrefix(linkMap[at:], noInode)
			if found && inPrivateMemory(p, addr) {
				byOffset[at] = append(byOffset[at], inodeUse{PID: p.PID, Addr: addr, Path: library.path})
			}
		}
	}
	var proven []inodeUse
	for _, uses := range byOffset {
		if len(uses) < 2 || len(uses) < len(libraries)/2 {
			continue
		}
		if proven != nil {
			return nil
		}
		proven = uses
	}
	return proven
}
