package store

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/internal/disk"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
)

// Draft is a snapshot that is being written.
type Draft struct {
	Dir
	// Earlier is a snapshot with files that the draft has hard links to, or zero. Those keep their checksums.
	Earlier Snapshot
	store   Store
	id      string
}

// NewDraft makes an empty draft. The caller commits or discards it.
func (s Store) NewDraft() (Draft, error) {
	random := make([]byte, 8)
	_, _ = rand.Read(random) // never fails
	id := hex.EncodeToString(random)
	d := Draft{Dir: Dir(s.path("staging", id)), store: s, id: id}
	for _, dir := range []string{d.Images(), d.MappedImages()} {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return d, errors.Join(err, d.Discard())
		}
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
	if err := d.complete(&m); err != nil {
		return Snapshot{}, err
	}
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return Snapshot{}, err
	}
	committed := Snapshot{ID: d.id, Namespace: namespace, Dir: Dir(filepath.Join(parent, d.id)), Manifest: m}
	committed.Health = freshHealth()
	// A snapshot from another node keeps its ID. An earlier copy stays until this one is on the disk.
	if earlier, ok := d.store.Lookup(namespace, d.id); ok {
		if err := d.store.Remove(earlier); err != nil {
			return Snapshot{}, err
		}
	}
	if err := os.Rename(string(d.Dir), string(committed.Dir)); err != nil {
		return Snapshot{}, err
	}
	return committed, disk.Sync(parent, filepath.Dir(parent))
}

// BeginWriteBack has the disk work on the images in the background, so that Commit waits less for it.
// It reports nothing: a write that fails is reported to Commit.
func (d Draft) BeginWriteBack() {
	names, _ := disk.Names(d.Images())
	go func() {
		for _, name := range names {
			if f, err := os.Open(filepath.Join(d.Images(), name)); err == nil {
				_ = unix.SyncFileRange(int(f.Fd()), 0, 0, unix.SYNC_FILE_RANGE_WRITE)
				f.Close()
			}
		}
	}()
}

// complete seals the files, adds the manifest and the list of contents, and waits for the disk.
func (d Draft) complete(m *snapshot.Manifest) error {
	d.BeginWriteBack()
	listed, err := seal(d.Dir, d.Earlier.largeFiles())
	if err != nil {
		return err
	}
	m.Version = snapshot.FormatVersion
	m.Size = listed.size()
	if err := disk.Write(d.file(manifestFile), m); err != nil {
		return err
	}
	manifest, err := sealFile(d.Dir, manifestFile)
	if err != nil {
		return err
	}
	listed = append(listed, manifest)
	if err := disk.Write(d.file(contentsFile), listed); err != nil {
		return err
	}
	if err := disk.Write(d.file(healthFile), freshHealth()); err != nil {
		return err
	}
	return disk.Sync(append([]string{d.file(contentsFile)}, listed.paths(d.Dir)...)...)
}

// CheckWritable tries what a capture and a restore need of the file system.
func (s Store) CheckWritable() error {
	d, err := s.NewDraft()
	if err != nil {
		return err
	}
	err = os.WriteFile(d.Spec(), nil, 0o600)
	if err == nil {
		err = os.Link(d.Spec(), d.Layer())
	}
	return errors.Join(err, d.Discard())
}
