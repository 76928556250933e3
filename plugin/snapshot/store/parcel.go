package store

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/rekindle-dev/rekindle/plugin/api/reason"
)

// Origin says how a snapshot came to a node that did not capture it.
type Origin string

// The origins.
const (
	Fetched  Origin = "registry"
	Imported Origin = "import"
)

// Parcel describes a snapshot that travels between nodes.
type Parcel struct {
	ID        string   `json:"id"`
	Namespace string   `json:"namespace"`
	Manifest  Manifest `json:"manifest"`
	Files     []File   `json:"files"`
}

// File is one of a snapshot's files. The manifest is not among them.
type File struct {
	Name string `json:"name"`
	Size int64  `json:"size"`
}

// A snapshot has a few images for each process and thread.
const (
	maxParcelFiles = 50_000
	maxParcelBytes = 256 << 30
)

func validID(id string) bool { return len(id) == 16 && strings.Trim(id, "0123456789abcdef") == "" }

// validName leaves no way out of the snapshot's directory, and none to its records. It is compiled
// on first use, or each call of the runtime would pay for that.
var validName = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^((checkpoint|mapped)/\w[\w.-]{0,200}|rootfs-diff\.tar|volume-\d{1,4}\.tar|spec\.json|dump\.log|stats-dump)$`)
})

// Parcel verifies all of the snapshot, and describes it.
func (s Snapshot) Parcel() (Parcel, error) {
	listed, err := s.verified(true)
	p := Parcel{ID: s.ID, Namespace: s.Namespace, Manifest: s.Manifest}
	for _, c := range listed {
		if validName().MatchString(c.Name) {
			p.Files = append(p.Files, File{c.Name, c.Size})
		}
	}
	if err != nil {
		return p, err
	}
	return p, p.Check()
}

// Snapshot returns the snapshot that the parcel would become, without a directory.
func (p Parcel) Snapshot() Snapshot {
	return Snapshot{ID: p.ID, Namespace: p.Namespace, Manifest: p.Manifest}
}

// Size adds up the files of a parcel that has been checked.
func (p Parcel) Size() (bytes int64) {
	for _, f := range p.Files {
		bytes += f.Size
	}
	return bytes
}

// Check refuses what no capture would have made.
func (p Parcel) Check() error {
	if p.Manifest.Version > FormatVersion {
		return tooNew(p.ID, p.Manifest.Version)
	}
	damaged := func(format string, args ...any) error {
		return reason.SnapshotDamaged.Because("snapshot %.16q "+format, append([]any{p.ID}, args...)...)
	}
	if _, err := Store("").namespaceDir(p.Namespace); err != nil || !validID(p.ID) || p.Manifest.Version < 1 {
		return damaged("has no valid ID, namespace or version")
	} else if len(p.Files) == 0 || len(p.Files) > maxParcelFiles {
		return damaged("has %d files, and may have 1 to %d", len(p.Files), maxParcelFiles)
	}
	seen, room := map[string]bool{}, int64(maxParcelBytes)
	for _, f := range p.Files {
		switch {
		case !validName().MatchString(f.Name) || seen[f.Name]:
			return damaged("lists %.100q twice, or has no place for it", f.Name)
		case f.Size < 0 || f.Size > room:
			return damaged("is over %d GiB", maxParcelBytes>>30)
		}
		seen[f.Name], room = true, room-f.Size
	}
	if slices.ContainsFunc(p.Manifest.PageFiles, func(name string) bool { return !seen["checkpoint/"+name] }) {
		return damaged("maps a file that it does not have")
	}
	return nil
}

// Path returns that of a file which a checked parcel lists.
func (d Dir) Path(f File) string { return d.file(f.Name) }

// Arrival is a draft for a parcel's files.
type Arrival struct {
	Draft
	parcel Parcel
}

// Expect makes the parcel's files, empty. The caller fills them, and commits or discards the arrival.
func (s Store) Expect(p Parcel) (a Arrival, err error) {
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
func (a Arrival) Accept(origin Origin) (Snapshot, error) {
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
