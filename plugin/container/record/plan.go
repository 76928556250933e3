// Package record holds the records by which the daemon and the runtime work together. The daemon
// writes a container's plan, the runtime its result, and neither needs the other to be running.
package record

import (
	"os"
	"slices"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/rekindle-dev/rekindle/hooks"
	"github.com/rekindle-dev/rekindle/internal/disk"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/config"
	"github.com/rekindle-dev/rekindle/plugin/container/runc"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/fingerprint"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/match"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// LongestPlanning bounds the time for which a container's start waits for its final plan.
const LongestPlanning = time.Second

// Plan is what the daemon decided when a container was created.
type Plan struct {
	Version Version `json:"version"`
	// FinalBy is set while the daemon waits for facts that NRI did not bring. It replaces the plan before that time.
	FinalBy time.Time `json:"finalBy,omitzero"`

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
	// Init is set for an init container that is no sidecar. It runs as always.
	Init bool `json:"init,omitempty"`
	// Refusal rules out both capture and restore.
	Refusal *reason.Outcome `json:"refusal,omitempty"`

	// Shared says that the daemon fetches from a registry.
	Shared bool `json:"shared,omitempty"`
	// Owner is as in [store.Query], and Hint as in [snapshot.Manifest].
	Owner *string `json:"owner,omitempty"`
	Hint  string  `json:"hint,omitempty"`
	// Revoked holds the IDs of the namespace's revoked snapshots.
	Revoked []string `json:"revoked,omitempty"`
}

// Bakes reports whether the container's automatic snapshot is to outlast restarts of its workload.
func (p Plan) Bakes() bool { return p.Facts.Bake && !p.Settings.HasUnseenInputs() }

// DisabledOnNode is the refusal under the node's own switch.
func DisabledOnNode() reason.Outcome {
	return reason.Disabled.Because("capture and restore are off on this node; "+
		"remove disabled from %s and restart rekindled to turn them on", config.Path)
}

// Unselected reports whether the container is known not to be selected.
func (p Plan) Unselected() bool {
	return len(p.Selected) > 0 && !slices.Contains(p.Selected, p.Container)
}

// Prepared reports whether the container is readied for a capture, which changes it a little.
func (p Plan) Prepared() bool {
	return !p.Init && (!p.Unselected() || p.Request.Undecided() || p.Keeps())
}

// Keeps reports whether the container is saved when its pod is stopped. That holds for all of a pod's, selected or not.
func (p Plan) Keeps() bool { return !p.Init && p.Request.KeepState }

// Query describes the container to the store, by what the runtime has found.
func (p Plan) Query(r Result) store.Query {
	return store.Query{
		Namespace: p.Pod.Namespace, Container: p.Container, Owner: p.Owner, Node: p.Node,
		Fingerprint: r.Fingerprint, Evidence: r.Evidence, Facts: r.Facts, Settings: p.Settings,
		Revoked: p.Revoked, OnlyBaked: p.Bakes(),
	}
}

// Key is that of the automatic snapshots of containers like this one.
func (p Plan) Key(r Result) string { return p.Query(r).Key() }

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

// Target aims hooks at the container's running init.
func (p Plan) Target(pid int, user specs.User, c runc.Container) hooks.Target {
	return hooks.Target{
		PID: pid, UID: user.UID, GID: user.GID, Groups: user.AdditionalGids,
		PodIPs: p.Pod.IPs, HostNetwork: p.Pod.HostNetwork, Exec: c.Exec,
	}
}

// Plan reads the plan. Containers of pods that did not opt in have none.
func (d Dir) Plan() (Plan, error) { return disk.Read[Plan](d.file("plan.json")) }

// AwaitPlan reads the plan once it is final. If the daemon has died meanwhile, the first one stands.
func (d Dir) AwaitPlan() (Plan, error) {
	const period, margin = 2 * time.Millisecond, 200 * time.Millisecond
	p, err := d.Plan()
	// The limit is for a clock that has been set back.
	giveUp := time.Now().Add(min(time.Until(p.FinalBy), LongestPlanning) + margin)
	for err == nil && !p.FinalBy.IsZero() && time.Now().Before(giveUp) {
		time.Sleep(period)
		p, err = d.Plan()
	}
	return p, err
}

// WritePlan replaces the plan. The first makes the directory, for root alone.
func (d Dir) WritePlan(p Plan) error {
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return err
	}
	return disk.Write(d.file("plan.json"), p)
}
