package exchange

import (
	"encoding/json"
	"time"

	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
)

// ReportKey is the key of a PodReport. The node writes it together with the pod's conditions.
const ReportKey = "node.rekindle.dev/report"

// NudgeKey holds a time, which nobody reads. The node changes it to make kubelet run the pod's readiness probes.
const NudgeKey = "node.rekindle.dev/nudge"

// PodReport is what the pod's conditions say, for programs.
type PodReport struct {
	// PodUID tells a report that was copied from another pod.
	PodUID     string                     `json:"podUID"`
	Selected   []string                   `json:"selected,omitempty"`
	Containers map[string]ContainerReport `json:"containers,omitempty"`
	// Refused holds, by their IDs, the requests that no container of the pod can serve.
	Refused map[string]reason.Outcome `json:"refused,omitempty"`
}

// ContainerReport is about the newest container of a name.
type ContainerReport struct {
	// Snapshot is the last one that the container was captured in, or restored from.
	Snapshot *Snapshot `json:"snapshot,omitempty"`
	// Saved is how much sooner than its source a restored container was warm.
	Saved time.Duration `json:"savedNanoseconds,omitempty"`
	// FirstStart is set once the pod has been Ready. It outlasts the container's restarts.
	FirstStart *FirstStart `json:"firstStart,omitempty"`
	// Obstacles are all that stood in the way of its last capture. A condition's message may have no room for them.
	Obstacles []Obstacle `json:"obstacles,omitempty"`
	// Answers are by the request's ID.
	Answers map[string]Answer `json:"answers,omitempty"`
}

// FirstStart says how a pod started.
type FirstStart struct {
	Restored bool `json:"restored,omitempty"`
	// ReadyAfter is the time from the pod's creation until it was Ready. A cold start's lacks its freeze.
	ReadyAfter time.Duration `json:"readyAfterNanoseconds"`
}

// Obstacle is one of those, with the setting that would lift it, if there is one.
type Obstacle struct {
	reason.Outcome
	settings.Vouch
}

// MaxObstacles bounds what a container adds to its pod's annotations.
const MaxObstacles = 32

// Answer is the state of a request for one container. A final one without a snapshot is a failure.
type Answer struct {
	reason.Outcome
	Final    bool      `json:"final,omitempty"`
	Snapshot *Snapshot `json:"snapshot,omitempty"`
}

// Snapshot describes a snapshot in a node's store.
type Snapshot struct {
	ID          string `json:"id"`
	Name        string `json:"name,omitempty"`
	Container   string `json:"container"`
	Bytes       int64  `json:"bytes"`
	ImageDigest string `json:"imageDigest,omitempty"`
	// Registry is where it stands with the registry, if the node has one.
	Registry reason.Reason `json:"registry,omitempty"`
	// Settings are those that were saved. Only an answer has them.
	Settings json.RawMessage `json:"settings,omitempty"`
}

// Report returns the report on a pod, which is empty until its node has written one.
func Report(podUID string, annotations map[string]string) PodReport {
	if report, ok := decode[PodReport](annotations[ReportKey]); ok && report.PodUID == podUID {
		return report
	}
	return PodReport{}
}

// Mentions reports whether a container of the pod was captured in a snapshot, or restored from it.
func (r PodReport) Mentions(id string) bool {
	for _, c := range r.Containers {
		if c.Snapshot != nil && c.Snapshot.ID == id {
			return true
		}
	}
	return false
}

// FirstStart is restored if all containers were. It has the least of their times, since each takes off only its own freeze.
func (r PodReport) FirstStart() (first FirstStart, timed bool) {
	for _, c := range r.Containers {
		if c.FirstStart == nil {
			continue
		}
		if !timed {
			first, timed = *c.FirstStart, true
		}
		first = FirstStart{first.Restored && c.FirstStart.Restored, min(first.ReadyAfter, c.FirstStart.ReadyAfter)}
	}
	return first, timed
}

func unanswered() Answer {
	return Answer{
		Outcome: reason.Pending.Because("waiting for the node; if this lasts, check that the container and rekindled both run"),
	}
}
