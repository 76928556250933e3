package mounts

import (
	"os"
	"path/filepath"
	"strings"
)

// DataLink is the symlink in a Content volume that leads to the directory with today's files.
const DataLink = "..data"

// Current returns this pod's path for a file that was at within in another pod's volume, where
// the directory behind DataLink had another name.
func (m Mount) Current(within string) string {
	first, rest, _ := strings.Cut(within, "/")
	if today, err := os.Readlink(filepath.Join(m.Source, DataLink)); err == nil && strings.HasPrefix(first, "..") {
		first = today
	}
	return filepath.Join(m.Path, first, rest)
}
