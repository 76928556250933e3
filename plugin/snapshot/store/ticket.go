package store

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/internal/disk"
)

// Tickets are those of one KeptState. A ticket lets one container restore one kept snapshot. The daemon issues it while
// the node has the claim, and the runtime spends it before the first instruction. Spending and withdrawing are each
// one change to a directory, so only one of them succeeds.
type Tickets struct {
	store Store
	// prefix begins the names of their files.
	prefix string
}

const (
	ticketsDir = "tickets"
	spentName  = "spent"
	idName     = "store"
)

// ID tells this store from one that lacks its tickets. It is made at the first call.
func (s Store) ID() (string, error) {
	if err := s.makeLasting(ticketsDir); err != nil {
		return "", err
	}
	link := s.path(ticketsDir, idName)
	if id, err := os.Readlink(link); !errors.Is(err, fs.ErrNotExist) {
		return id, err
	}
	if err := os.Symlink(rand.Text(), link); err != nil && !errors.Is(err, fs.ErrExist) {
		return "", err
	}
	if err := disk.Sync(s.path(ticketsDir)); err != nil {
		return "", err
	}
	return os.Readlink(link)
}

// Tickets returns those of the KeptState with that UID.
func (s Store) Tickets(stateUID string) Tickets { return Tickets{s, filepath.Base(stateUID) + "."} }

func (t Tickets) file(snapshotID, holder string) string {
	return t.store.path(ticketsDir, t.prefix+filepath.Base(snapshotID+"."+holder))
}

// Issue gives a container its ticket.
func (t Tickets) Issue(snapshotID, containerID string) error {
	if err := t.store.makeLasting(ticketsDir); err != nil {
		return err
	}
	return os.WriteFile(t.file(snapshotID, containerID), nil, 0o600)
}

// Spend succeeds once for a snapshot, and that survives a power cut.
func (t Tickets) Spend(snapshotID, containerID string) error {
	ticket, spent := t.file(snapshotID, containerID), t.file(snapshotID, spentName)
	if err := unix.Renameat2(unix.AT_FDCWD, ticket, unix.AT_FDCWD, spent, unix.RENAME_NOREPLACE); err != nil {
		return fmt.Errorf("the state was discarded or given to another container meanwhile (%w)", err)
	}
	return disk.Sync(t.store.path(ticketsDir))
}

// Spent reports whether the snapshot has been restored on this node.
func (t Tickets) Spent(snapshotID string) (bool, error) {
	_, err := os.Lstat(t.file(snapshotID, spentName))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

// Withdraw removes the tickets that are not spent. Afterwards [Tickets.Spent] stays as it is.
func (t Tickets) Withdraw() error {
	return t.store.removeTickets(func(name string) bool {
		return strings.HasPrefix(name, t.prefix) && filepath.Ext(name) != "."+spentName
	})
}

// Forget removes them all, once the node has no claim.
func (t Tickets) Forget() error {
	return t.store.removeTickets(func(name string) bool { return strings.HasPrefix(name, t.prefix) })
}

func (s Store) removeTickets(unwanted func(name string) bool) error {
	names, err := disk.Names(s.path(ticketsDir))
	for _, name := range names {
		if unwanted(name) {
			err = errors.Join(err, os.RemoveAll(s.path(ticketsDir, name)))
		}
	}
	return err
}
