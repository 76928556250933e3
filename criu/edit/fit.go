// Package edit fits a dump to a new pod. A capture writes [Notes] of where the dump holds what differs
// in each clone, and a restore calls [Fit]. Each thing that differs has a file, such as addresses.go.
package edit

import (
	"context"
	"fmt"
	"net/netip"
	"time"

	"github.com/checkpoint-restore/go-criu/v8/crit/images/utsns"

	"github.com/rekindle-dev/rekindle/criu/image"
)

// Destination describes where a dump is about to be restored.
type Destination struct {
	Hostname, Domainname string
	// OldAddrs were the source's own addresses, and NewAddrs take their place.
	OldAddrs, NewAddrs []netip.Addr
	// LinkLocal takes the place of any IPv6 link-local address.
	LinkLocal netip.Addr
	// SharedNetwork means that the source may still be running in the same network namespace.
	SharedNetwork bool
	// Renewed maps a held file that the destination has its own version of to that version's path.
	Renewed map[string]string
	// Resizable reports whether another process may have written to a held file since the dump. It may be nil.
	Resizable func(path string) bool
	// Patches are in place before the first instruction.
	Patches []image.Patch
	// Notes are the dump's.
	Notes Notes
	// Variables is the environment of a cold start at the destination.
	Variables map[string]string
	// Locate tells where the node has a file of the container. It may wait until that file is laid in.
	Locate image.Locator
}

// Fit edits the images in dir so that they restore at the destination. Edited images get new
// inodes, so dir may consist of hard links. [AdvanceClocks] comes after it.
// The result is nil unless the patches must wait for the restore.
func Fit(dir string, to Destination) (*Deferred, error) {
	// The clocks get a later age than the timers, so that no timer fires before the clock says so.
	age := to.Notes.age()
	dump, err := image.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := setHostname(dir, to); err != nil {
		return nil, fmt.Errorf("set the hostname: %w", err)
	}
	if err := fitFiles(dump, to, age); err != nil {
		return nil, err
	}
	if err := advanceSignalTimers(dump, to.Notes.TimerPIDs, age); err != nil {
		return nil, err
	}
	if err := resumeSleeps(dump, to.Notes.Sleepers); err != nil {
		return nil, err
	}
	if len(to.Patches)+len(to.Notes.Waits)+len(to.Notes.Timeouts)+len(to.Notes.Variables)+
		len(to.Notes.CPUClocks)+len(to.Notes.InodeUses)+len(to.Notes.LockedAreas) == 0 {
		return nil, nil
	}
	var deferred *Deferred
	err = dump.ReadProcesses(context.Background(), to.Locate, func(processes []*image.Process) (err error) {
		deferred, err = fitMemory(newEditors(processes), dir, to, age)
		return err
	})
	return deferred, err
}

// setHostname is needed because CRIU writes the dumped names even into a namespace that it joins.
func setHostname(dir string, to Destination) error {
	return image.RewriteAll(dir, "utsns", &utsns.UtsnsEntry{}, func(names *utsns.UtsnsEntry) {
		names.Nodename = &to.Hostname
		names.Domainname = &to.Domainname
	})
}

// fitFiles edits all that a descriptor refers to.
func fitFiles(dump *image.Dump, to Destination, age time.Duration) error {
	if err := fitAddresses(dump.Files, to); err != nil {
		return err
	}
	if err := cutUnixSockets(dump); err != nil {
		return err
	}
	if err := renewFiles(dump, to.Renewed); err != nil {
		return err
	}
	allowResizing(dump, to.Resizable)
	standInForThreadFiles(dump, to.Notes.ThreadFiles)
	advanceTimerfds(dump.Files, age)
	return dump.WriteFiles(dump.Dir)
}

func fitMemory(all *editors, dir string, to Destination, age time.Duration) (*Deferred, error) {
	if err := all.apply(to.Patches); err != nil {
		return nil, err
	}
	if err := shortenWaits(all, to.Notes.Waits, age); err != nil {
		return nil, err
	}
	if err := shortenTimeouts(all, &image.Dump{Dir: dir}, to.Notes.Timeouts, age); err != nil {
		return nil, err
	}
	if err := renewEnvironment(all, to.Notes, to.Variables); err != nil {
		return nil, err
	}
	if err := keepLocks(all, to.Notes.LockedAreas); err != nil {
		return nil, err
	}
	if err := all.writeAreas(dir); err != nil {
		return nil, err
	}
	if to.Notes.StopsUnnoticed {
		return deferPatches(all.stored, to), nil
	}
	inodes, err := inodePatches(to)
	if err != nil {
		return nil, err
	}
	if err := all.apply(append(inodes, to.Notes.CPUClocks...)); err != nil {
		return nil, err
	}
	return nil, all.writePages()
}
