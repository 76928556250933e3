package edit

import (
	"fmt"
	"net/netip"
	"time"

	"github.com/checkpoint-restore/go-criu/v8/crit/images/fdinfo"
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
	age := to.Notes.age()
	files, err := fitImages(dir, to, age)
	if err != nil {
		return nil, err
	}
	if len(to.Patches)+len(to.Notes.Waits)+len(to.Notes.Variables)+len(to.Notes.InodeUses)+len(to.Notes.LockedAreas) == 0 {
		return nil, nil
	}
	var deferred *Deferred
	err = editMemory(dir, files, to.Locate, func(all *editors) error {
		if err := fitMemory(all, to, age); err != nil {
			return err
		}
		if to.Notes.StopsUnnoticed {
			deferred = deferPatches(all.takePatches(), to)
			return nil
		}
		inodes, err := inodePatches(to)
		if err != nil {
			return err
		}
		return all.apply(inodes)
	})
	return deferred, err
}

// fitImages gives timers an age, and the clocks get a later one, so that no timer fires before the clock says so.
func fitImages(dir string, to Destination, age time.Duration) ([]*fdinfo.FileEntry, error) {
	if err := fitHostname(dir, to); err != nil {
		return nil, err
	}
	files, err := image.ReadFiles(dir)
	if err != nil {
		return nil, err
	}
	if err := fitSockets(files, to); err != nil {
		return nil, err
	}
	if files, err = cutUnixSockets(dir, files); err != nil {
		return nil, err
	}
	if err := renew(dir, files, to.Renewed); err != nil {
		return nil, err
	}
	advanceTimerfds(files, age)
	if err := image.WriteFiles(dir, files); err != nil {
		return nil, err
	}
	return files, fitThreads(dir, to.Notes, age)
}

func fitThreads(dir string, notes Notes, age time.Duration) error {
	for _, pid := range notes.TimerPIDs {
		if err := advanceSignalTimers(dir, pid, age); err != nil {
			return err
		}
	}
	for _, tid := range notes.Sleepers {
		if err := resumeSleep(dir, tid); err != nil {
			return err
		}
	}
	return nil
}

func fitMemory(all *editors, to Destination, age time.Duration) error {
	if err := all.apply(to.Patches); err != nil {
		return err
	}
	if err := shortenWaits(all, to.Notes.Waits, age); err != nil {
		return err
	}
	if err := renewEnvironment(all, to.Notes, to.Variables); err != nil {
		return err
	}
	return keepLocks(all, to.Notes.LockedAreas)
}

// fitHostname is needed because CRIU writes the dumped names even into a namespace that it joins.
func fitHostname(dir string, to Destination) error {
	paths, err := image.Glob(dir, "utsns")
	if err != nil {
		return err
	}
	for _, path := range paths {
		names := &utsns.UtsnsEntry{Nodename: &to.Hostname, Domainname: &to.Domainname}
		if err := image.WriteEntries(path, "UTSNS", names); err != nil {
			return fmt.Errorf("set the hostname: %w", err)
		}
	}
	return nil
}
