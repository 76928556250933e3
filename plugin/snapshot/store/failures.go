package store

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/rekindle-dev/rekindle/internal/disk"
)

const keptFailures = 20

// KeepLog moves CRIU's log of a failure to where it lasts, and adds that place to cause.
func (s Store) KeepLog(log, containerID string, cause error) error {
	dir := s.path("failures")
	now := time.Now().UTC().Format("20060102T150405")
	kept := filepath.Join(dir, fmt.Sprintf("%s-%.12s-%s", now, filepath.Base(containerID), filepath.Base(log)))
	_ = os.MkdirAll(dir, 0o700) // or the rename fails
	if err := os.Rename(log, kept); err != nil {
		return cause
	}
	names, _ := disk.Names(dir) // the next failure tidies up, if this one cannot
	// This log need not sort last: others may be of the same second, or the clock set back.
	others := slices.DeleteFunc(names, func(name string) bool { return name == filepath.Base(kept) })
	for _, name := range others[:max(len(others)+1-keptFailures, 0)] {
		_ = os.Remove(filepath.Join(dir, name))
	}
	return fmt.Errorf("%w (CRIU's log is %s on the node)", cause, kept)
}
