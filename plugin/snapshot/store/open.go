package store

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/rekindle-dev/rekindle/internal/disk"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
)

// open reports false for a snapshot that has just been removed.
func open(namespace string, dir Dir) (Snapshot, bool) {
	s := Snapshot{ID: filepath.Base(string(dir)), Namespace: namespace, Dir: dir}
	s.Unreadable = s.readRecords()
	if s.Unreadable == nil {
		return s, true
	}
	_, err := os.Stat(string(dir))
	return s, !errors.Is(err, fs.ErrNotExist)
}

func (s *Snapshot) readRecords() *snapshot.Error {
	var err error
	s.Manifest, err = disk.Read[snapshot.Manifest](s.Dir.file(manifestFile))
	if errors.Is(err, disk.ErrMalformed) {
		return new(s.explainMalformed(err))
	}
	if err != nil {
		return new(s.readError(manifestFile, err))
	}
	if s.Version > snapshot.FormatVersion {
		return new(snapshot.FormatTooNew(s.ID, s.Version))
	}
	if s.Version < 1 {
		return new(s.damaged(manifestFile, "has no version"))
	}
	if err := s.forgetDroppedName(); err != nil {
		return new(s.readError(unnamedFile, err))
	}
	s.Health, err = readHealth(s.Dir)
	if err != nil {
		return new(s.readError(healthFile, err))
	}
	return nil
}

// explainMalformed tells a damaged manifest from one of a later release, whose fields need not decode.
func (s *Snapshot) explainMalformed(malformed error) snapshot.Error {
	header, err := disk.Read[struct{ Version int }](s.Dir.file(manifestFile))
	if err != nil {
		return s.readError(manifestFile, err)
	}
	if header.Version > snapshot.FormatVersion {
		return snapshot.FormatTooNew(s.ID, header.Version)
	}
	if _, err := s.verified(false); err != nil {
		return snapshot.ProblemOf(err).Because("%v", err)
	}
	return snapshot.TooNew.Because("snapshot %s is whole, but this release cannot decode it: %v; upgrade Rekindle on this node",
		s.ID, malformed)
}

// readError takes a file for damaged only if it is known to be missing or malformed.
func (s Snapshot) readError(name string, err error) snapshot.Error {
	if errors.Is(err, disk.ErrMalformed) {
		return s.damaged(name, "cannot be decoded")
	}
	if disk.Lost(err) {
		return s.damaged(name, "is missing")
	}
	return snapshot.Unreadable.Because("snapshot %s cannot be read for now, and is kept: %v; "+
		"if that lasts, check the node's disk, or run `rekindle rm %[1]s` on the node", s.ID, err)
}

func (s Snapshot) damaged(name, how string) snapshot.Error {
	return snapshot.Damaged.Because("snapshot %s is damaged: %s %s; the next capture replaces it", s.ID, name, how)
}
