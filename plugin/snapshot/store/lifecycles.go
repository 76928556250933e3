package store

import (
	"errors"
	"io/fs"
	"os"

	"github.com/rekindle-dev/rekindle/internal/disk"
	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/fingerprint"
)

const lifecyclesFile = "lifecycles.json"

// Lifecycles returns those that the node last heard of, for a start while the API server is away.
func (s Store) Lifecycles() (exchange.Lifecycles, error) {
	lifecycles, err := disk.Read[exchange.Lifecycles](s.path(lifecyclesFile))
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return lifecycles, err
}

// SetLifecycles records them, and removes the automatic snapshots that were made under another
// version of one. A snapshot with a name stays, but no longer fits unasked.
func (s Store) SetLifecycles(lifecycles exchange.Lifecycles) error {
	snapshots, err := s.All()
	for _, snapshot := range snapshots {
		spec, exists := lifecycles[snapshot.Lifecycle]
		if exists && snapshot.Unreadable == nil && snapshot.Name == "" && !snapshot.Fingerprint.HasLifecycle(fingerprint.LifecycleSpec(spec)) {
			err = errors.Join(err, s.Remove(snapshot))
		}
	}
	return errors.Join(err, os.MkdirAll(string(s), 0o700), disk.Write(s.path(lifecyclesFile), lifecycles))
}
