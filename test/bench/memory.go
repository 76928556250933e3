package main

import (
	"errors"

	"golang.org/x/sys/unix"
)

// primeMemory comes just before work that fills so many MiB. A virtual machine may give free memory
// back to its host within seconds, and the next touch then takes up to ten times as long. That would
// flatter whichever side needs less memory, or happens to get what was just freed.
func primeMemory(mebibytes int) error {
	const margin = 3 // for the page cache, and for what is given back meanwhile
	var machine unix.Sysinfo_t
	if err := unix.Sysinfo(&machine); err != nil {
		return err
	}
	size := min(margin*mebibytes<<20, int(machine.Freeram)*int(machine.Unit)/4*3)
	memory, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return err
	}
	_ = unix.Madvise(memory, unix.MADV_HUGEPAGE) // which only makes it quicker
	return errors.Join(unix.Madvise(memory, unix.MADV_POPULATE_WRITE), unix.Munmap(memory))
}
