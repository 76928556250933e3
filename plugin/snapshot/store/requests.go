package store

import (
	"encoding/json"
	"errors"

	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
)

// Summary describes the snapshot to the cluster. repository is the node's, or "".
func (s Snapshot) Summary(repository string) *exchange.Snapshot {
	return &exchange.Snapshot{ID: s.ID, Name: s.Name, Container: s.Container, Bytes: s.Size, ImageDigest: s.Image.ConfigDigest, Registry: s.Sharing(repository).Reason}
}

// FullSummary is Summary with the saved settings.
func (s Snapshot) FullSummary(repository string) *exchange.Snapshot {
	summary := s.Summary(repository)
	summary.Settings, _ = json.Marshal(s.Settings) // they were read from JSON
	return summary
}

// RemoveRequested removes the snapshots that were captured for a request.
func (s Store) RemoveRequested(namespace, requestID string) error {
	if _, err := s.namespaceDir(namespace); err != nil || requestID == "" {
		return nil // no snapshot can be there
	}
	snapshots, err := s.In(namespace)
	for _, snapshot := range snapshots {
		if snapshot.Request == requestID {
			err = errors.Join(err, s.Remove(snapshot))
		}
	}
	return err
}
