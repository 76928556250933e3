package snapshot

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/rekindle-dev/rekindle/plugin/api/reason"
)

// Descriptor describes a snapshot that travels between nodes.
type Descriptor struct {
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
	maxFiles = 50_000
	maxBytes = 256 << 30
)

// ValidID reports whether id has the form of a snapshot's ID.
func ValidID(id string) bool { return len(id) == 16 && strings.Trim(id, "0123456789abcdef") == "" }

// ValidName leaves no way out of the snapshot's directory, and none to its records. It is compiled
// on first use, or each call of the runtime would pay for that.
var ValidName = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^((checkpoint|mapped)/\w[\w.-]{0,200}|rootfs-diff\.tar|volume-\d{1,4}\.tar|spec\.json|dump\.log|stats-dump)$`)
})

// Size adds up the files of a parcel that has been checked.
func (p Descriptor) Size() (bytes int64) {
	for _, f := range p.Files {
		bytes += f.Size
	}
	return bytes
}

// Check refuses what no capture would have made.
func (p Descriptor) Check() error {
	if p.Manifest.Version > FormatVersion {
		return TooNew(p.ID, p.Manifest.Version)
	}
	damaged := func(format string, args ...any) error {
		return reason.SnapshotDamaged.Because("snapshot %.16q "+format, append([]any{p.ID}, args...)...)
	}
	if !ValidNamespace(p.Namespace) || !ValidID(p.ID) || p.Manifest.Version < 1 {
		return damaged("has no valid ID, namespace or version")
	} else if len(p.Files) == 0 || len(p.Files) > maxFiles {
		return damaged("has %d files, and may have 1 to %d", len(p.Files), maxFiles)
	}
	seen, room := map[string]bool{}, int64(maxBytes)
	for _, f := range p.Files {
		switch {
		case !ValidName().MatchString(f.Name) || seen[f.Name]:
			return damaged("lists %.100q twice, or has no place for it", f.Name)
		case f.Size < 0 || f.Size > room:
			return damaged("is over %d GiB", maxBytes>>30)
		}
		seen[f.Name], room = true, room-f.Size
	}
	if slices.ContainsFunc(p.Manifest.PageFiles, func(name string) bool { return !seen["checkpoint/"+name] }) {
		return damaged("maps a file that it does not have")
	}
	return nil
}

func TooNew(id string, version int) reason.Outcome {
	return reason.SnapshotTooNew.Because("snapshot %.16s has format %d, and this release reads up to %d; upgrade Rekindle on this node", id, version, FormatVersion)
}

// ValidNamespace reports whether a namespace's name is safe as a directory's.
func ValidNamespace(name string) bool {
	return filepath.IsLocal(name) && name == filepath.Base(name) && name != "."
}
