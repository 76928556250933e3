// Package record holds the records by which the daemon and the runtime work together. The daemon
// writes a container's plan, the runtime its result, and neither needs the other to be running.
package record

import (
	"slices"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/rekindle-dev/rekindle/hooks"
	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/config"
	"github.com/rekindle-dev/rekindle/plugin/container/runc"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/fingerprint"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/match"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// Plan is what the daemon decided when a container was created.
type Plan struct {
	ContainerID string           `json:"containerID"`
	SandboxID   string           `json:"sandboxID"`
	Container   string           `json:"container"`
	Pod         fingerprint.Pod  `json:"pod"`
	Image       snapshot.Image   `json:"image"`
	NodeName    string           `json:"nodeName"`
	Node        fingerprint.Node `json:"node"`

	// Facts are those that the daemon has. The runtime adds to them in the result.
	Facts snapshot.Facts `json:"facts,omitzero"`

	Request settings.Pod `json:"request"`
	// Settings are resolved. With a Refusal they are the defaults.
	Settings settings.Container `json:"settings"`
	// Lifecycle is the spec that Settings inherit from.
	Lifecycle fingerprint.LifecycleSpec `json:"lifecycle,omitempty"`
	// Ports are the container's named ports, for the settings of a request.
	Ports map[string]uint16 `json:"ports,omitempty"`
	// Selected names the pod's containers that are captured and restored. It is empty if only the
	// API server could tell, and had not.
	Selected []string `json:"selected,omitempty"`
	// Refusal rules out both capture and restore.
	Refusal *reason.Outcome `json:"refusal,omitempty"`

	// Shared says that the daemon fetches from a registry.
	Shared bool `json:"shared,omitempty"`
	// Owner is as in [store.Query], and Hint as in [store.Manifest].
	Owner *string `json:"owner,omitempty"`
	Hint  string  `json:"hint,omitempty"`
}

// DisabledOnNode is the refusal under the node's own switch.
func DisabledOnNode() reason.Outcome {
	return reason.Disabled.Because("capture and restore are off on this node; remove disabled from %s and restart rekindled to turn them on", config.Path)
}

// Bystander reports whether the container is known not to be selected.
func (p Plan) Bystander() bool {
	return len(p.Selected) > 0 && !slices.Contains(p.Selected, p.Container)
}

// Prepared reports whether the container is readied for a capture, which changes it a little.
func (p Plan) Prepared() bool { return !p.Bystander() || p.Request.Undecided() }

// Query describes the container to the store, by what the runtime has found.
func (p Plan) Query(r Result) store.Query {
	return store.Query{
		Namespace: p.Pod.Namespace, Container: p.Container, Owner: p.Owner, Node: p.Node,
		Fingerprint: r.Fingerprint, Evidence: r.Evidence, Facts: r.Facts, Settings: p.Settings,
	}
}

// Key is that of the automatic snapshots of containers like this one.
func (p Plan) Key(r Result) string {
	return snapshot.Manifest{Settings: p.Settings, Fingerprint: r.Fingerprint}.Key()
}

// Insists reports whether the container must not start cold in place of the snapshot that it names.
func (p Plan) Insists() bool {
	return p.Request.RestoreFrom != nil && p.Settings.OnRestoreFailure == settings.Fail
}

// Describe describes the container to the rules.
func (p Plan) Describe(r Result, b Bundle, use match.Use) match.Container {
	return match.Container{
		Use: use, Facts: r.Facts, Settings: p.Settings, Pod: p.Pod, Fingerprint: r.Fingerprint,
		Spec: b.Spec, Rootfs: b.Rootfs, Mounts: b.Mounts,
	}
}

// Result is what the runtime did with the plan.
type Result struct {
	Runc    runc.Container `json:"runc"`
	Outcome reason.Outcome `json:"outcome"`
	// Restored means that the container runs a restored process.
	Restored bool `json:"restored,omitempty"`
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

// Progress is how far the daemon has come with a running container, for the daemon that follows it.
type Progress struct {
	// Counted is set once the result is in the log and the metrics.
	Counted bool `json:"counted,omitempty"`
	// Passed is set once the probe has passed and a capture has been considered.
	Passed bool `json:"passed,omitempty"`
	// WarmUp is how long the probe took to pass. A clone has its source's.
	WarmUp time.Duration `json:"warmUp,omitempty"`
	// Request is the last name that a capture was asked for under.
	Request string `json:"request,omitempty"`
	// Outcome is that of the last capture that was considered, as of Updated.
	Outcome reason.Outcome `json:"outcome,omitzero"`
	Updated time.Time      `json:"updated,omitzero"`
	// Owed is the event that postCheckpoint has yet to deliver.
	Owed hooks.Event `json:"owed,omitempty"`
	// Release is the postCheckpoint of the capture that it is owed for, since a request may set its own.
	Release *Release `json:"release,omitempty"`
	// Snapshot is the last one that the container was captured in.
	Snapshot *exchange.Snapshot `json:"snapshot,omitempty"`

	// Answers are for the requests that are on the pod, by their IDs.
	Answers map[string]exchange.Answer `json:"answers,omitempty"`
	// Serving is the last request that a capture was begun for, Tries times.
	Serving string `json:"serving,omitempty"`
	Tries   int    `json:"tries,omitempty"`
}

// Release is a postCheckpoint with its deadline.
type Release struct {
	Action  *hooks.Action `json:"action,omitempty"`
	Timeout time.Duration `json:"timeout"`
}

// Target aims hooks at the container's running init.
func (p Plan) Target(pid int, user specs.User, c runc.Container) hooks.Target {
	return hooks.Target{
		PID: pid, UID: user.UID, GID: user.GID, Groups: user.AdditionalGids,
		PodIPs: p.Pod.IPs, HostNetwork: p.Pod.HostNetwork, Exec: c.Exec,
	}
}
