package match

import (
	"path"
	"slices"
	"strings"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/container/mounts"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/fingerprint"
)

// Use is what a container is judged for.
type Use struct {
	// Capture is false for a restore.
	Capture bool
	// Automatic is false for a snapshot that goes by its name.
	Automatic bool
}

// Container is all that the rules can know of one.
type Container struct {
	Use
	Facts
	Settings settings.Container

	// The rest is zero for a template.
	Spec        *specs.Spec
	Rootfs      string
	Mounts      mounts.List
	Pod         fingerprint.Pod
	Fingerprint fingerprint.Fingerprint
	// Standing is nil until the container runs.
	Standing *Standing
}

// Facts are fixed when a container is created. The daemon has them from the pod, and the runtime adds those of the OCI spec.
type Facts struct {
	// Declared is set if the pod's spec was at hand. Unseen is set if there is an API server, and it was not.
	Declared bool `json:"declared,omitempty"`
	Unseen   bool `json:"unseen,omitempty"`
	// FromKubelet is set for a container that has a pod's spec, whether or not that was at hand.
	FromKubelet bool `json:"fromKubelet,omitempty"`
	// NamespaceUID is empty where the node may not watch namespaces. Static pods need no namespace.
	NamespaceUID     string    `json:"namespaceUID,omitempty"`
	NamespaceCreated time.Time `json:"namespaceCreated,omitzero"`
	Static           bool      `json:"static,omitempty"`

	// Probed is set if there is a readiness or a startup probe.
	Probed    bool `json:"probed,omitempty"`
	PostStart bool `json:"postStart,omitempty"`
	Job       bool `json:"job,omitempty"`
	// Bake is set in a pod that runs only to be captured. It is never told to begin its work.
	Bake bool `json:"bake,omitempty"`
	// ProbedElsewhere is set if each of those probes asks another host than the pod.
	ProbedElsewhere bool `json:"probedElsewhere,omitempty"`
	// Hostname is the one that the container finds. Only the runtime knows it.
	Hostname string `json:"hostname,omitempty"`
	// Stdin is set if a client can attach, and type.
	Stdin bool `json:"stdin,omitempty"`
	// OwnCommands are those of its probes and its postStart hook.
	OwnCommands []Command `json:"ownCommands,omitempty"`
	// Restarted is set if the pod has had a container of this name before.
	Restarted bool `json:"restarted,omitempty"`
	// Neighbours is set if the pod has other containers that run beside this one.
	Neighbours bool     `json:"neighbours,omitempty"`
	Volumes    []Volume `json:"volumes,omitempty"`
	// PerPod names the parts of the fingerprint that no other pod can match.
	PerPod []string `json:"perPod,omitempty"`

	UserNamespace bool `json:"userNamespace,omitempty"`
	HostPID       bool `json:"hostPID,omitempty"`
	HostNetwork   bool `json:"hostNetwork,omitempty"`
	// GPUs are the names of such resources.
	GPUs []string `json:"gpus,omitempty"`
	// CreateHooks is set for OCI hooks that run inside the container.
	CreateHooks bool `json:"createHooks,omitempty"`
	// RuncFlags are those of the create that a restore has no counterpart for.
	RuncFlags []string `json:"runcFlags,omitempty"`
}

// Volume is one of the pod's volumes, as the container's spec uses it.
type Volume struct {
	Name string `json:"name"`
	// Path is where it is mounted, or where its device appears.
	Path string `json:"path"`
	// Block is set for a raw device.
	Block bool `json:"block,omitempty"`
	// PerPod is set for a volume that a driver makes anew for each pod.
	PerPod bool `json:"perPod,omitempty"`
	// Writers are the other containers that can write to it while this one runs.
	Writers []string `json:"writers,omitempty"`
}

// Standing is what the daemon knows of a container that runs.
type Standing struct {
	// Frozen is set in the freeze, and after it.
	Frozen bool
	// Restored is set for a clone.
	Restored bool
	// Terminating is set once the pod is being deleted, or the container has been told to stop.
	Terminating bool
	// Executed is the first command that was run in it from outside, other than OwnCommands.
	Executed Exec
	// Neighbours is as in [Facts], for a pod whose spec is not known.
	Neighbours bool
	// Limits are the container's limits now.
	Limits  fingerprint.Limits
	Traffic Traffic
	// Generators names those that a clone would share with its source. The dump tells them.
	Generators []string
}

// volumeAt describes a mount. Where the pod's spec does not, its path stands for its name.
func (f Facts) volumeAt(destination string) Volume {
	destination = path.Clean(destination)
	for _, v := range f.Volumes {
		if v.Path == destination {
			return v
		}
	}
	return Volume{Name: destination, Path: destination}
}

// Ignores reports whether the user has said that the process does not remember the volume at a path.
func (c Container) Ignores(destination string) bool {
	v := c.volumeAt(destination)
	return slices.Contains(c.Settings.IgnoreVolumes, v.Name) || slices.Contains(c.Settings.IgnoreVolumes, v.Path)
}

// IgnoresPart reports whether a fingerprint's part is about such a volume.
func (c Container) IgnoresPart(name string) bool {
	_, rest, ok := strings.Cut(name, " /")
	destination := "/" + rest
	return ok && slices.Contains(fingerprint.VolumeParts(destination), name) && c.Ignores(destination)
}

// Uncompared names the parts that the fingerprint leaves out.
func (c Container) Uncompared() []string {
	var parts []string
	for _, m := range c.Mounts {
		switch {
		case c.Ignores(m.Destination):
			parts = append(parts, fingerprint.VolumeParts(m.Destination)...)
		case c.volumeAt(m.Destination).PerPod:
			// Each pod has its own, which is told by its content. The evidence has that.
			parts = append(parts, fingerprint.SourceOf(m.Destination))
		}
	}
	return parts
}
