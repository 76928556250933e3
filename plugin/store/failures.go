package store

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/rekindle-dev/rekindle/plugin/internal/disk"
)

const keptFailures = 20

// KeepLog moves CRIU's log of a failure to where it lasts, and adds that place to cause.
func (s Store) KeepLog(log, containerID string, cause error) error {
	dir := s.path("failures")
	kept := filepath.Join(dir, fmt.Sprintf("%s-%.12s-%s", time.Now().UTC().Format("20060102T150405"), filepath.Base(containerID), filepath.Base(log)))
	if errors.Join(os.MkdirAll(dir, 0o700), os.Rename(log, kept)) != nil {
		return cause
	}
	names, _ := disk.Names(dir) // the next failure tidies up, if this one cannot
	for _, name := range names[:max(len(names)-keptFailures, 0)] {
		_ = os.Remove(filepath.Join(dir, name))
	}
	return fmt.Errorf("%w (CRIU's log is %s on the node)", cause, kept)
}
