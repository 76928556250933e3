package snapshot

import (
	"fmt"
	"time"

	"github.com/rekindle-dev/rekindle/plugin/api/reason"
)

// Health is what a node has learned of a snapshot by using it.
type Health struct {
	LastUsed time.Time `json:"lastUsed,omitzero"`
	// Restored is set once a pod has restored it here.
	Restored bool `json:"restored,omitempty"`
	// Strikes counts the pods whose clones have failed since one last lived.
	Strikes int `json:"strikes,omitempty"`
	// Failed lists the pods in which the snapshot has failed, the latest last.
	Failed []FailedPod `json:"failed,omitempty"`
	// Proven is set once a clone has lived long enough to vouch for the snapshot.
	Proven bool `json:"proven,omitempty"`
	// Outdated is set once a pod has found other files than the snapshot's process held.
	Outdated bool `json:"outdated,omitempty"`
	// Quarantine says why the snapshot is no longer restored. Its problem is Quarantined or Damaged.
	Quarantine    *Error    `json:"quarantine,omitempty"`
	QuarantinedAt time.Time `json:"quarantinedAt,omitzero"`
	// CheckedIn is the ID of the boot in which all of its files last had their checksums.
	CheckedIn string `json:"checkedIn,omitempty"`
	// Scrubbed is when they were last read back from the disk, and found whole.
	Scrubbed time.Time `json:"scrubbed,omitzero"`
	// Push is how the last push to the repository PushedTo ended.
	Push     Sharing `json:"push,omitzero"`
	PushedTo string  `json:"pushedTo,omitempty"`
	// AssumedKey stands in for the SignedBy that a fetched copy lacks. It names the node's only key when it first saw the copy.
	AssumedKey string `json:"assumedKey,omitempty"`
	// ColdStarts are of pods that the snapshot fits, the latest last.
	ColdStarts []ColdStart `json:"coldStarts,omitempty"`
}

const (
	// Usable is the state of a snapshot that pods restore.
	Usable = "Ready"
	// KeptForSuccessor is the state of a kept one.
	KeptForSuccessor = "Kept"
	// PastMaxAge is the state of an automatic one that is too old for that.
	PastMaxAge = "Expired"
)

// ColdStart is the time from a pod's creation until it was Ready, less any freeze.
type ColdStart struct {
	PodUID string        `json:"podUID"`
	Took   time.Duration `json:"took"`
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

// ShareState is where a snapshot stands with a registry. Records on disk spell it as the reason that reports it.
type ShareState string

// The states. A snapshot that has nothing to do with a registry has none.
const (
	Pushing      = ShareState(reason.Pushing)
	Pushed       = ShareState(reason.Pushed)
	PushFailed   = ShareState(reason.PushFailed)
	PushRefused  = ShareState(reason.PushRefused)
	NotShared    = ShareState(reason.NotShared)
	FromRegistry = ShareState(reason.Fetched)
)

// Sharing is a state with its message for the user.
type Sharing struct {
	State   ShareState `json:"reason"`
	Message string     `json:"message"`
	// Key names the key that the registry's copy had when the node last saw it.
	Key string `json:"key,omitempty"`
}

// Because returns the state with a formatted message.
func (s ShareState) Because(format string, args ...any) Sharing {
	return Sharing{State: s, Message: fmt.Sprintf(format, args...)}
}

// Outcome reports the state in conditions, events and metrics.
func (s Sharing) Outcome() reason.Outcome {
	return reason.Outcome{Reason: reason.Reason(s.State), Message: s.Message}
}
