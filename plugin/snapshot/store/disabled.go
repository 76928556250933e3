package store

import (
	"errors"
	"os"
)

const disabledFile = "disabled"

// Disabled reports the cluster's switch as it was last heard of, for a start while the API server is away.
func (s Store) Disabled() bool {
	_, err := os.Stat(s.path(disabledFile))
	return err == nil
}

// SetDisabled records it.
func (s Store) SetDisabled(disabled bool) error {
	if !disabled {
		return os.RemoveAll(s.path(disabledFile))
	}
	return errors.Join(os.MkdirAll(string(s), 0o700), os.WriteFile(s.path(disabledFile), nil, 0o600))
}
