package store

import (
	"errors"
	"fmt"
	"os"

	"github.com/rekindle-dev/rekindle/plugin/snapshot"
)

// Describe verifies all of the snapshot, and describes it for another node.
func (s Snapshot) Describe() (snapshot.Descriptor, error) {
	d := snapshot.Descriptor{ID: s.ID, Namespace: s.Namespace, Manifest: s.Manifest}
	d.Manifest.Version = snapshot.FormatVersion // it was migrated as it was read
	listed, err := s.verified(true)
	if err != nil {
		return d, err
	}
	for _, c := range listed {
		file := snapshot.File{Name: c.Name, Size: c.Size}
		if file.Portable() {
			d.Files = append(d.Files, file)
		}
	}
	return d, d.Check()
}

// Described returns the snapshot that a descriptor would become, without a directory.
func Described(d snapshot.Descriptor) Snapshot {
	return Snapshot{ID: d.ID, Namespace: d.Namespace, Manifest: d.Manifest}
}

// Path returns the path of a file that a checked descriptor lists.
func (d Dir) Path(f snapshot.File) string { return d.file(f.Name) }

// Incoming is a draft for the files of a snapshot from another node.
type Incoming struct {
	Draft
	descriptor snapshot.Descriptor
}

// Receive makes the described files, empty. The caller fills them, and accepts or discards the result.
func (s Store) Receive(d snapshot.Descriptor) (Incoming, error) {
	if err := d.Check(); err != nil {
		return Incoming{}, err
	}
	draft, err := s.NewDraft()
	if err != nil {
		return Incoming{}, err
	}
	draft.id = d.ID
	for _, f := range d.Files {
		if err := os.WriteFile(draft.Path(f), nil, 0o600); err != nil {
			return Incoming{}, errors.Join(err, draft.Discard())
		}
	}
	return Incoming{Draft: draft, descriptor: d}, nil
}

// Accept commits the snapshot under the ID that it has elsewhere, in place of any that it supersedes.
func (in Incoming) Accept(origin snapshot.Origin) (Snapshot, error) {
	m := in.descriptor.Manifest
	m.Origin = origin
	snap, err := in.Commit(in.descriptor.Namespace, m)
	if err != nil {
		return snap, fmt.Errorf("commit the snapshot: %w", err)
	}
	// Its age would make it the first to be evicted.
	err = snap.MarkUsed()
	return snap, errors.Join(err, in.store.Supersede(snap))
}
