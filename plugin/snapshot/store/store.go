// Package store keeps a node's snapshots. A snapshot appears whole, by rename, and goes the same way.
//
//	snapshots/NAMESPACE/ID/  a snapshot
//	staging/                 snapshots on their way in or out
//	containers/ID/           hard links to what a container was restored from
//	verdicts/, tickets/      which pods have been kept, and which kept snapshots may be or have been restored
//	unused.json              how many snapshots of each workload have gone unused
//	failures/                CRIU's logs of the last failures
//	disabled, lifecycles.json and withdrawn.json are what the daemon last heard from the cluster
package store

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rekindle-dev/rekindle/internal/disk"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
)

// Store is the store's directory. Several processes may use it at once.
type Store string

// Snapshot is a committed snapshot.
type Snapshot struct {
	ID, Namespace string
	Dir           Dir
	snapshot.Manifest
	Health snapshot.Health
	// Unreadable is set if the snapshot's records could not be read, so that its kind or health is not known.
	// Its problem is Damaged, TooNew or Unreadable.
	Unreadable *snapshot.Error
}

func (s Store) path(elements ...string) string {
	return filepath.Join(string(s), filepath.Join(elements...))
}

func (s Store) namespaceDir(namespace string) (string, error) {
	if !snapshot.ValidNamespace(namespace) {
		return "", fmt.Errorf("%q is not a namespace's name", namespace)
	}
	return s.path("snapshots", namespace), nil
}

// In lists the snapshots of one namespace, newest first.
func (s Store) In(namespace string) ([]Snapshot, error) {
	dir, err := s.namespaceDir(namespace)
	if err != nil {
		return nil, err
	}
	ids, err := disk.Names(dir)
	var snapshots []Snapshot
	for _, id := range ids {
		if snap, ok := open(namespace, Dir(filepath.Join(dir, id))); ok {
			snapshots = append(snapshots, snap)
		}
	}
	slices.SortFunc(snapshots, func(a, b Snapshot) int { return cmp.Or(b.Created.Compare(a.Created), cmp.Compare(a.ID, b.ID)) })
	return snapshots, err
}

// All lists the snapshots by namespace, and newest first within each.
func (s Store) All() ([]Snapshot, error) {
	namespaces, err := disk.Names(s.path("snapshots"))
	var all []Snapshot
	for _, namespace := range namespaces {
		snapshots, listErr := s.In(namespace)
		all = append(all, snapshots...)
		err = errors.Join(err, listErr)
	}
	return all, err
}

// Lookup finds a snapshot by its namespace and its whole ID.
func (s Store) Lookup(namespace, id string) (Snapshot, bool) {
	dir, err := s.namespaceDir(namespace)
	if err != nil || !snapshot.ValidID(id) {
		return Snapshot{}, false
	}
	return open(namespace, Dir(filepath.Join(dir, id)))
}

// Get finds a snapshot by its ID, or by a start of it that no other has.
func (s Store) Get(id string) (Snapshot, error) {
	all, err := s.All()
	if err != nil {
		return Snapshot{}, err
	}
	all = slices.DeleteFunc(all, func(s Snapshot) bool { return id == "" || !strings.HasPrefix(s.ID, id) })
	switch len(all) {
	case 0:
		return Snapshot{}, fmt.Errorf("this node has no snapshot %q; `rekindle snapshots` lists the IDs", id)
	case 1:
		return all[0], nil
	}
	return Snapshot{}, fmt.Errorf("%d snapshots have an ID that starts with %q; give more of it", len(all), id)
}

// Remove takes a snapshot out of the store. Containers that map its pages keep them.
func (s Store) Remove(snap Snapshot) error {
	leaving, err := s.TakeOut(snap)
	if err != nil {
		return err
	}
	return os.RemoveAll(leaving)
}

// TakeOut is the quick half of Remove. The caller removes the directory that it returns.
func (s Store) TakeOut(snap Snapshot) (leaving string, _ error) {
	if err := os.MkdirAll(s.path("staging"), 0o700); err != nil {
		return "", err
	}
	leaving = s.path("staging", snap.ID)
	if err := os.Rename(string(snap.Dir), leaving); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	return leaving, nil
}
