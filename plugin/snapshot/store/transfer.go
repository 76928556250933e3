package store

import (
	"errors"
	"fmt"
	"os"

	"github.com/rekindle-dev/rekindle/plugin/snapshot"
)

// Describe verifies all of the snapshot, and describes it.
func (s Snapshot) Describe() (snapshot.Descriptor, error) {
	listed, err := s.verified(true)
	p := snapshot.Descriptor{ID: s.ID, Namespace: s.Namespace, Manifest: s.Manifest}
	for _, c := range listed {
		if snapshot.ValidName().MatchString(c.Name) {
			p.Files = append(p.Files, snapshot.File{c.Name, c.Size})
		}
	}
	if err != nil {
		return p, err
	}
	return p, p.Check()
}

// Path returns that of a file which a checked parcel lists.
func (d Dir) Path(f snapshot.File) string { return d.file(f.Name) }

// Incoming is a draft for a parcel's files.
type Incoming struct {
	Draft
	parcel snapshot.Descriptor
}

// Receive makes the parcel's files, empty. The caller fills them, and commits or discards the arrival.
func (s Store) Receive(p snapshot.Descriptor) (a Incoming, err error) {
	if err := p.Check(); err != nil {
		return a, err
	}
	if a.Draft, err = s.NewDraft(); err != nil {
		return a, err
	}
	a.parcel, a.id = p, p.ID
	for _, f := range p.Files {
		if err := os.WriteFile(a.Path(f), nil, 0o600); err != nil {
			return a, errors.Join(err, a.Discard())
		}
	}
	return a, nil
}

// Accept commits the snapshot under the ID that it has elsewhere, in place of any that it supersedes.
func (a Incoming) Accept(origin snapshot.Origin) (Snapshot, error) {
	m := a.parcel.Manifest
	m.Origin = origin
	if present, ok := a.store.Lookup(a.parcel.Namespace, a.id); ok {
		if err := a.store.Remove(present); err != nil {
			return Snapshot{}, err
		}
	}
	snapshot, err := a.Commit(a.parcel.Namespace, m)
	if err != nil {
		return snapshot, fmt.Errorf("commit the snapshot: %w", err)
	}
	// Its age would make it the first to be evicted.
	return snapshot, errors.Join(snapshot.MarkUsed(), a.store.Supersede(snapshot))
}

// Described returns the snapshot that a descriptor would become, without a directory.
func Described(d snapshot.Descriptor) Snapshot {
	return Snapshot{ID: d.ID, Namespace: d.Namespace, Manifest: d.Manifest}
}
