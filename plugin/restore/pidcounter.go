package restore

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/rekindle-dev/rekindle/plugin/container/kernel"
)

// A pidCounter makes a clone's process IDs go on from its source's. CRIU leaves the namespace's counter at the start, and
// new processes would get the IDs of those that the application knows to have ended.
//
// The counter must be set after CRIU has made the namespace, and before the clone's first instruction. So two images become
// FIFOs. CRIU's first process in the namespace reads each of them once: the clocks at its start, and fs-PID.img before it
// forks. The first gives the cue, and the second holds it up, should it make the mounts sooner than the counter is set.
type pidCounter []fifoFile

// carryPIDCounter comes before CRIU. It does nothing if next is not known.
func carryPIDCounter(images string, next uint32, cgroups []kernel.Cgroup) (pidCounter, error) {
	if next == 0 {
		return nil, nil
	}
	entries, err := os.ReadDir(images)
	if err != nil {
		return nil, err
	}
	advance := sync.OnceValue(func() error { return catchPanic(func() error { return advancePIDs(cgroups, next) }) })
	cue := func() error { //nolint:unparam // it stands beside one that can fail
		go advance() //nolint:errcheck // the second FIFO gets the error
		return nil
	}
	var counter pidCounter
	for prefix, opened := range map[string]func() error{"timens-": cue, "fs-": advance} {
		at := slices.IndexFunc(entries, func(e os.DirEntry) bool { return strings.HasPrefix(e.Name(), prefix) })
		if at < 0 {
			continue // a kernel may have no time namespaces, and CRIU fails without the other
		}
		fifo, err := serveAsFIFO(filepath.Join(images, entries[at].Name()), opened)
		if err != nil {
			return nil, counter.finish(err)
		}
		counter = append(counter, fifo)
	}
	return counter, nil
}

// finish comes after CRIU. It returns CRIU's error, or else its own.
func (c pidCounter) finish(restoreErr error) (err error) {
	for _, fifo := range c {
		err = errors.Join(err, fifo.close())
	}
	if restoreErr == nil && err != nil {
		return fmt.Errorf("set the clone's next process ID: %w", err)
	}
	return restoreErr
}

// advancePIDs finds the namespace by CRIU's first process in it. CRIU itself is in the same cgroups.
func advancePIDs(cgroups []kernel.Cgroup, next uint32) error {
	for _, cgroup := range cgroups {
		for _, pid := range cgroup.AllPIDs() {
			if kernel.ProcessOf(pid).InOtherPIDNamespace() {
				return kernel.AdvancePIDs(pid, next)
			}
		}
	}
	return errors.New("CRIU has made no process in the container's cgroups")
}
