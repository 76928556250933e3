package store

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"os"
	"path/filepath"

	"github.com/rekindle-dev/rekindle/internal/disk"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
)

// Draft is a snapshot that is being written.
type Draft struct {
	Dir
	store Store
	id    string
}

// NewDraft makes an empty draft. The caller commits or discards it.
func (s Store) NewDraft() (Draft, error) {
	id := make([]byte, 8)
	_, _ = rand.Read(id) // never fails
	d := Draft{Dir: Dir(s.path("staging", hex.EncodeToString(id))), store: s, id: hex.EncodeToString(id)}
	if err := errors.Join(os.MkdirAll(d.Images(), 0o700), os.MkdirAll(d.MappedImages(), 0o700)); err != nil {
		return d, errors.Join(err, d.Discard())
	}
	return d, nil
}

// Discard removes the draft. After Commit it does nothing.
func (d Draft) Discard() error { return d.remove() }

// DiscardDrafts removes what a process that died has left half written or half removed.
func (s Store) DiscardDrafts() error {
	names, err := disk.Names(s.path("staging"))
	for _, name := range names {
		err = errors.Join(err, Dir(s.path("staging", name)).remove())
	}
	return err
}

// Commit makes the draft a snapshot that survives a power cut.
func (d Draft) Commit(namespace string, m snapshot.Manifest) (Snapshot, error) {
	parent, err := d.store.namespaceDir(namespace)
	if err != nil {
		return Snapshot{}, err
	}
	contents, err := seal(d.Dir)
	if err != nil {
		return Snapshot{}, err
	}
	m.Version, m.Size = snapshot.FormatVersion, contents.size()
	if err := disk.Write(d.file(manifestFile), m); err != nil {
		return Snapshot{}, err
	}
	manifest, err := sealFile(d.Dir, manifestFile)
	if err != nil {
		return Snapshot{}, err
	}
	contents = append(contents, manifest)
	if err := disk.Write(d.file(contentsFile), contents); err != nil {
		return Snapshot{}, err
	}
	if err := errors.Join(flush(d.file(contentsFile)), flush(contents.paths(d.Dir)...), os.MkdirAll(parent, 0o700)); err != nil {
		return Snapshot{}, err
	}
	committed := Snapshot{ID: d.id, Namespace: namespace, Dir: Dir(filepath.Join(parent, d.id)), Manifest: m}
	if err := os.Rename(string(d.Dir), string(committed.Dir)); err != nil {
		return Snapshot{}, err
	}
	return committed, flush(parent, filepath.Dir(parent))
}

// CheckWritable tries what a capture and a restore need of the file system.
func (s Store) CheckWritable() error {
	d, err := s.NewDraft()
	if err != nil {
		return err
	}
	if err = os.WriteFile(d.Spec(), nil, 0o600); err == nil {
		err = os.Link(d.Spec(), d.Layer())
	}
	return errors.Join(err, d.Discard())
}
