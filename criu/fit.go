package criu

import (
	"fmt"
	"net/netip"
	"os"

	"github.com/checkpoint-restore/go-criu/v8/crit/images/utsns"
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
	Patches []Patch
	// Locate tells where the node has a file of the container. It may wait until that file is laid in.
	Locate Locator
}

// A Locator turns a path in a container into a directory of the node and a path that must not lead out of it.
type Locator func(path string) (dir, within string, err error)

// open opens a regular file for reading.
func (locate Locator) open(path string) (*os.File, error) {
	dir, within, err := locate(path)
	if err != nil {
		return nil, err
	}
	f := openRegular(dir, within)
	if f == nil {
		return nil, fmt.Errorf("%q is not a regular file that can be read", path)
	}
	return f, nil
}

// Fit edits the images in dir so that they restore at the destination. Edited images get new
// inodes, so dir may consist of hard links.
func Fit(dir string, to Destination) error {
	if err := fitHostname(dir, to); err != nil {
		return err
	}
	files, err := readFiles(dir)
	if err != nil {
		return err
	}
	if err := fitSockets(files, to); err != nil {
		return err
	}
	if files, err = cutUnixSockets(dir, files); err != nil {
		return err
	}
	if err := renew(dir, files, to.Renewed); err != nil {
		return err
	}
	rearmTimers(files)
	if len(to.Patches) > 0 {
		err := editMemory(dir, files, to.Locate, func(all *editors) error { return all.apply(to.Patches) })
		if err != nil {
			return err
		}
	}
	return writeFiles(dir, files)
}

// fitHostname is needed because CRIU writes the dumped names even into a namespace that it joins.
func fitHostname(dir string, to Destination) error {
	paths, err := imagesNamed(dir, "utsns")
	if err != nil {
		return err
	}
	for _, path := range paths {
		names := &utsns.UtsnsEntry{Nodename: &to.Hostname, Domainname: &to.Domainname}
		if err := writeEntries(path, "UTSNS", names); err != nil {
			return fmt.Errorf("set the hostname: %w", err)
		}
	}
	return nil
}
