package store

import (
	"errors"
	"os"
	"syscall"

	"github.com/rekindle-dev/rekindle/internal/disk"
)

// The daemon keeps these files in the store's directory, for a start while the API server is away.
const (
	DisabledFile   = "disabled" // exists while the cluster's switch is off
	LifecyclesFile = "lifecycles.json"
	WithdrawnFile  = "withdrawn.json"
)

// Clear removes all but the snapshots, or those too, on a node where no daemon and no clone runs.
// Whatever else an operator keeps in the directory stays.
func (s Store) Clear(snapshotsToo bool) error {
	ids, err := s.Checkouts()
	for _, id := range ids {
		err = errors.Join(err, s.Checkout(id).Remove())
	}
	err = errors.Join(err, s.DiscardDrafts())
	if err != nil {
		return err // a mount may be left in them
	}
	for _, name := range []string{"containers", "staging", "failures", LifecyclesFile, DisabledFile, WithdrawnFile, unusedFile} {
		err = errors.Join(err, os.RemoveAll(s.path(name)))
	}
	if snapshotsToo {
		err = errors.Join(err, os.RemoveAll(s.path("snapshots")), os.RemoveAll(s.path("verdicts")), os.RemoveAll(s.path(ticketsDir)))
	}
	if names, _ := disk.Names(s.path(ticketsDir)); len(names) == 1 { // no claim depends on the ID
		err = errors.Join(err, os.RemoveAll(s.path(ticketsDir, idName)))
	}
	for _, name := range []string{"verdicts", ticketsDir} {
		_ = syscall.Rmdir(s.path(name)) // only if it is empty
	}
	namespaces, listErr := disk.Names(s.path("snapshots"))
	for _, namespace := range append(namespaces, ".", "..") {
		_ = syscall.Rmdir(s.path("snapshots", namespace)) // only if it is empty
	}
	return errors.Join(err, listErr)
}
