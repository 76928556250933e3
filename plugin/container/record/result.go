package record

import (
	"time"

	"github.com/rekindle-dev/rekindle/criu/blocked"
	"github.com/rekindle-dev/rekindle/internal/disk"
	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/container/runc"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/fingerprint"
)

// Result is what the runtime did with the plan.
type Result struct {
	Version Version        `json:"version"`
	Runc    runc.Container `json:"runc"`
	Outcome reason.Outcome `json:"outcome"`
	// Restored means that the container runs a restored process.
	Restored bool `json:"restored,omitempty"`
	// Resumed means that this process is its predecessor's, from kept state.
	Resumed bool `json:"resumed,omitempty"`
	// Unresumed says why a container that keeps its state had none to go on from, at its first start in the pod.
	Unresumed *reason.Outcome `json:"unresumed,omitempty"`
	// KeepObstacle rules out that the container is kept.
	KeepObstacle *reason.Outcome `json:"keepObstacle,omitempty"`
	// Mapped means that some of its memory is mapped, and guarded.
	Mapped bool `json:"mapped,omitempty"`
	// Miss is set if the container looked for a snapshot, and was not restored.
	Miss snapshot.Problem `json:"miss,omitempty"`
	// Snapshot is the ID of the snapshot that was restored or tried.
	Snapshot string        `json:"snapshot,omitempty"`
	Duration time.Duration `json:"duration,omitempty"`
	// Waited is how much of the start went on the registry.
	Waited time.Duration `json:"waited,omitempty"`
	// Source and SourceWarmUp are those of the snapshot that was restored.
	Source       *exchange.Snapshot `json:"source,omitempty"`
	SourceWarmUp time.Duration      `json:"sourceWarmUp,omitempty"`
	// Refused means that there was no cold start, as onRestoreFailure asked.
	Refused bool `json:"refused,omitempty"`
	// Cgroup is the directory in which a restored container stays frozen until it is started.
	Cgroup string `json:"cgroup,omitempty"`
	// Waiters are the threads that were in a call just before that freeze.
	Waiters blocked.Waiters `json:"waiters,omitempty"`

	Fingerprint fingerprint.Fingerprint `json:"fingerprint,omitempty"`
	Facts       snapshot.Facts          `json:"facts,omitzero"`
	Evidence    snapshot.Evidence       `json:"evidence,omitzero"`
	// Obstacle rules out the capture that the plan leads to. A request has its own settings, and is judged anew.
	Obstacle *reason.Outcome `json:"obstacle,omitempty"`
}

// Unprepared returns nil unless the container is unfit for any capture, whatever the settings.
func (r Result) Unprepared() *reason.Outcome {
	if r.Fingerprint == nil {
		return r.Obstacle
	}
	return nil
}

// Result reads the result, which exists once the runtime's create is over.
func (d Dir) Result() (Result, error) {
	result, err := disk.Read[Result](d.file("result.json"))
	if result.Version == 0 {
		result.Restored = result.Outcome.Reason == reason.Restored
	}
	return result, err
}

// WriteResult replaces the result.
func (d Dir) WriteResult(r Result) error { return disk.Write(d.file("result.json"), r) }
