// Package snapshot says what a snapshot is: its manifest, its kind, its health, and its description in transit.
// It has types alone. Its subpackages keep snapshots on the node's disk, in a registry and in a file.
package snapshot

import (
	"net/netip"
	"time"

	"github.com/rekindle-dev/rekindle/criu/gpu"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/fingerprint"
)

// FormatVersion is the version of the snapshots that this release writes, and the newest that it reads.
// Format 2 gave the parts of a fingerprint their IDs.
const FormatVersion = 2

// Manifest describes a snapshot. It never changes once the snapshot is committed.
type Manifest struct {
	Version int `json:"version"`
	// Name is empty for a snapshot that nobody asked for by name.
	Name string `json:"name,omitempty"`
	// Request is the UID of the PodSnapshot that the snapshot belongs to, if it does.
	Request string `json:"request,omitempty"`
	// KeptIn is the KeptState that a kept snapshot belongs to.
	KeptIn *StateRef `json:"keptIn,omitempty"`
	// Automatic snapshots are restored into every container that they fit. See [Manifest.Kind].
	Automatic bool      `json:"automatic"`
	Created   time.Time `json:"created"`
	// StandIn is set if its source was the pod of a bake.
	StandIn bool `json:"standIn,omitempty"`
	// Baked is set for a bake's snapshot that also serves the pods of a later `kubectl rollout restart`.
	Baked bool `json:"baked,omitempty"`
	// Generation counts the quarantined snapshots that this one follows without a break.
	Generation int `json:"generation,omitempty"`

	// Supersedes is the ID of the snapshot that fitted its source, and could not be used.
	Supersedes string `json:"supersedes,omitempty"`
	// Hint is the hash of its pod's template, which another node knows long before a fingerprint.
	Hint string `json:"hint,omitempty"`
	// HostMounts is set if its container had a host volume, whose content is the node's own.
	HostMounts bool   `json:"hostMounts,omitempty"`
	Origin     Origin `json:"origin,omitempty"`
	// SignedBy names the key under which a copy from the registry was fetched. Earlier releases did not record it.
	SignedBy string `json:"signedBy,omitempty"`

	// Workload is such as deployment/web, or "" for a pod that stands alone. Outline and RestartedAt tell its templates apart.
	Workload    string `json:"workload,omitempty"`
	Outline     string `json:"outline,omitempty"`
	RestartedAt string `json:"restartedAt,omitempty"`
	// Log is how the source wrote its log until the capture.
	Log LogFormat `json:"log,omitempty"`

	Pod         string       `json:"pod"`
	PodUID      string       `json:"podUID"`
	PodIPs      []netip.Addr `json:"podIPs,omitempty"`
	Container   string       `json:"container"`
	ContainerID string       `json:"containerID"`
	Image       Image        `json:"image"`
	// Started is when the source container started.
	Started time.Time `json:"started"`
	// WarmUp is how long the source, or the cold start that the source was a clone of, took to become warm.
	WarmUp time.Duration `json:"warmUp,omitempty"`
	// Lifecycle names the ClusterLifecycle that applied, whether or not it existed.
	Lifecycle string `json:"lifecycle,omitempty"`

	Settings    settings.Container      `json:"settings"`
	Fingerprint fingerprint.Fingerprint `json:"fingerprint"`
	Node        fingerprint.Node        `json:"node"`
	// Evidence is nil in a snapshot of a release that kept none. Only its name leads to such a snapshot.
	Evidence *Evidence `json:"evidence,omitempty"`

	Size int64 `json:"size"`
	// PageFiles are the images that the mapped form maps, MappedBytes of them in all.
	PageFiles   []string `json:"pageFiles,omitempty"`
	MappedBytes uint64   `json:"mappedBytes,omitempty"`

	// GPU is set if the state of GPUs is in the processes' memory.
	GPU *gpu.Saved `json:"gpu,omitempty"`

	Volumes []Volume `json:"volumes,omitempty"`
	// Renewed are the held files that each pod has its own version of.
	Renewed []string `json:"renewed,omitempty"`
	// External are the held files on persistent and host volumes.
	External []ExternalFile `json:"external,omitempty"`
}

// StateRef names a KeptState of the snapshot's namespace.
type StateRef struct {
	Name string `json:"name"`
	UID  string `json:"uid"`
}

// Origin says how a snapshot came to the node.
type Origin string

// The origins.
const (
	Captured Origin = ""
	Fetched  Origin = "registry"
	Imported Origin = "import"
)

// LogFormat is "" for a log that was empty or not read.
type LogFormat string

// The formats.
const (
	JSONLog LogFormat = "json"
	TextLog LogFormat = "text"
)

// OriginPrefix begins the line that Rekindle adds to a clone's log.
const OriginPrefix = "rekindle: restored from snapshot "

// Image names a container's image.
type Image struct {
	Name         string `json:"name"`
	ConfigDigest string `json:"configDigest"`
}

// Volume is a captured volume. Its place in the list names its tar file.
type Volume struct {
	Destination string `json:"destination"`
	// Held are the paths within it that a process had open or mapped.
	Held []string `json:"held,omitempty"`
}

// ExternalFile is a file that is not in the snapshot, and that must be as it was.
type ExternalFile struct {
	Path     string    `json:"path"`
	Size     int64     `json:"size"`
	Modified time.Time `json:"modified"`
}

// Key is equal for the automatic snapshots of containers with the same spec.
func (m Manifest) Key() string {
	return m.Fingerprint.Key(fingerprint.Scope{Automatic: true, PerPodEnv: m.Settings.PerPodEnv})
}

// Expired reports whether the snapshot is too old to be restored automatically.
func (m Manifest) Expired(now time.Time) bool {
	return m.Settings.MaxAge > 0 && now.Sub(m.Created) > time.Duration(m.Settings.MaxAge)
}
