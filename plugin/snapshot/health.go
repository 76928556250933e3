package snapshot

import (
	"time"

	"github.com/rekindle-dev/rekindle/plugin/api/reason"
)

// Health is what a node has learned of a snapshot by using it.
type Health struct {
	LastUsed time.Time `json:"lastUsed,omitzero"`
	// Strikes counts the pods whose clones have failed since one last lived.
	Strikes int `json:"strikes,omitempty"`
	// Failed lists the pods in which it has failed, the latest last.
	Failed []FailedPod `json:"failed,omitempty"`
	// Proven is set once a clone has lived long enough to vouch for the snapshot.
	Proven bool `json:"proven,omitempty"`
	// Outdated is set once a pod has found other files than the snapshot's process held.
	Outdated bool `json:"outdated,omitempty"`
	// Quarantine says why the snapshot is no longer restored.
	Quarantine    *reason.Outcome `json:"quarantine,omitempty"`
	QuarantinedAt time.Time       `json:"quarantinedAt,omitzero"`
	// Push is how the last try to put it into the repository PushedTo ended.
	Push     reason.Outcome `json:"push,omitzero"`
	PushedTo string         `json:"pushedTo,omitempty"`
}

// FailedPod is a pod in which a snapshot's clones have failed.
type FailedPod struct {
	UID      string `json:"uid"`
	Failures int    `json:"failures"`
	// Last is the message of the last failure.
	Last string `json:"last"`
	// Struck is set while the pod is one of the snapshot's strikes.
	Struck bool `json:"struck,omitempty"`
}
