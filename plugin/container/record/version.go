package record

import (
	"encoding/json"
	"fmt"
)

// currentVersion is that of the records which this release writes. Raise it when a field changes its
// meaning, and migrate where the record is read: running containers keep their records across an upgrade.
const currentVersion = 1

// Version is a field of every record. It is written as the current version, whatever its value, and a
// later one does not decode. It reads as zero in a record from before there were versions.
type Version int

// MarshalJSON writes the current version.
func (Version) MarshalJSON() ([]byte, error) { return json.Marshal(currentVersion) }

// UnmarshalJSON refuses a record that this release might misread.
func (v *Version) UnmarshalJSON(data []byte) error {
	if err := json.Unmarshal(data, (*int)(v)); err != nil {
		return err
	}
	if *v > currentVersion {
		return fmt.Errorf("it has version %d, and this release reads up to %d; upgrade Rekindle, or restart the pod",
			*v, currentVersion)
	}
	return nil
}
